"""The binary coder, against constriction and against a decoder that follows docs/format/entropy-coder.md."""

import re
import tracemalloc
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import plain_decoder
import pytest
from plain_decoder import SURPRISE, Context, PlainBits, octet_weights

from pcacodec import StreamError
from pcacodec.core import bit_tables
from pcacodec.core.bits import Bits, chance, log_odds
from pcacodec.evaluation.raht import code_coefficients

constriction = pytest.importorskip("constriction", reason="constriction has no build for Linux on ARM")
model, stack = constriction.stream.model, constriction.stream.stack

PAGE = Path(__file__).parents[1] / "docs" / "format" / "entropy-coder.md"
NO_LIMIT = 2**62


def drawn(logits):
    """Bits that follow their logits."""
    ones = np.random.default_rng(0).random(len(logits)) < 1 / (1 + np.exp(-np.array(logits) / 256))
    return list(zip(ones.astype(int).tolist(), logits, strict=True))


RANDOM = np.random.default_rng(1)
MESSAGES = {
    "nothing": [],
    "one bit": [(1, 0)],
    "singles only": drawn(RANDOM.integers(-3500, 3500, 3000).tolist()),
    "just short of a block": drawn([100] * 511),
    "exactly a block": drawn([100] * 512),
    "every level has blocks": drawn(RANDOM.integers(-3100, 3100, 80_000).tolist()),
    "counts that differ widely": drawn(RANDOM.permutation([0] * 70_000 + [200] * 600 + [-3000] * 20_000).tolist()),
    "a wrong model": [(int(RANDOM.integers(2)), logit) for logit in [*range(-4000, 4000)] * 5],
    "no surprises, which cost nothing": [(1, 3072)] * 5000 + [(0, -700)] * 2000,
    "extreme logits": [(bit, logit) for bit in (0, 1) for logit in (-(2**31), 2**31 - 1)],
}
each_message = pytest.mark.parametrize("message", MESSAGES.values(), ids=MESSAGES)


def encode(message):
    bits = Bits()
    for bit, logit in message:
        bits.code(bit, logit)
    return bits.finish()


def decode(payload, logits, limit=NO_LIMIT):
    bits = Bits(payload, limit)
    decoded = [bits.code(0, logit) for logit in logits]
    bits.finish()
    return decoded


def constriction_encode(message):
    """As 0.1.0 did."""
    flags = [((min(abs(logit), 3072) + 32) // 64, int(bit != (logit > 0))) for bit, logit in message]
    counts = (np.bincount([level for level, _ in flags], minlength=49) // 512).tolist()
    queues, singles = [[] for _ in counts], []
    for level, flag in flags:
        if len(queues[level]) < 512 * counts[level]:
            queues[level].append(flag)
        else:
            singles.append((level, flag))
    coder = stack.AnsCoder()
    for level, flag in reversed(singles):
        coder.encode_reverse(flag, model.Bernoulli(SURPRISE[64 * level], perfect=False))
    for level in np.flatnonzero(counts)[::-1]:
        octets = np.packbits(queues[level], bitorder="little").astype(np.int32)
        coder.encode_reverse(octets, model.Categorical(np.array(octet_weights(SURPRISE[64 * level])), perfect=False))
    return with_counts(coder, counts)


def with_counts(coder, counts):
    growth = model.Categorical(1 / (1 + 5 * np.abs(np.arange(-23, 24)) ** 3), perfect=False)
    first = next((level for level, count in enumerate(counts) if count), 49)
    for before, count in reversed(list(pairwise([0, *counts[first:]]))):
        if count > 1:
            top = 2 ** (count.bit_length() - 1)
            coder.encode_reverse(count - top, model.Uniform(top))
        coder.encode_reverse(count.bit_length() - before.bit_length() + 23, growth)
    coder.encode_reverse(first, model.Uniform(50))
    return coder.get_compressed().astype("<u4").tobytes().rstrip(b"\0")


@each_message
def test_it_writes_the_bytes_that_constriction_writes(message):
    assert encode(message) == constriction_encode(message)


@each_message
def test_both_decoders_read_what_was_written(message):
    payload, bits, logits = encode(message), [bit for bit, _ in message], [logit for _, logit in message]
    assert decode(payload, logits) == bits
    plain = PlainBits(payload)
    assert [plain.bit(logit) for logit in logits] == bits
    assert plain.is_used_up()


def test_every_octet_of_every_level_has_constrictions_slots():
    flags = np.unpackbits(np.arange(256, dtype=np.uint8)).tolist()
    message = [(flag, -64 * level) for level in range(49) for flag in flags]
    assert encode(message) == constriction_encode(message)
    assert decode(encode(message), [logit for _, logit in message]) == flags * 49


def test_the_tables_are_those_of_the_page():
    logits, chances = range(-3072, 3073), range(0, 65536, 16)
    ours = [bit_tables.SINGLE_STARTS, bit_tables.OCTET_STARTS, bit_tables.GROWTH_STARTS]
    ours += [list(map(chance, logits)), list(map(log_odds, chances))]
    plain = [plain_decoder.SINGLE, plain_decoder.OCTET, plain_decoder.GROWTH]
    plain += [list(map(plain_decoder.chance, logits)), list(map(plain_decoder.log_odds, chances))]
    printed = re.findall(r"\| `([0-9a-f]{8})` \|", PAGE.read_text(encoding="utf-8"))
    for tables in ours, plain:
        assert [f"{zlib.crc32(np.array(table, '<i4')):08x}" for table in tables] == printed


def test_the_example_of_the_page():
    assert decode(bytes.fromhex("b9 65 fb 79 02"), [0, -300, -300, 3072, 700]) == [1, 0, 1, 1, 0]


def test_it_costs_little_more_than_the_information():
    message = drawn(np.random.default_rng(2).normal(0, 500, 200_000).astype(int).tolist())
    bits, logits = np.array(message).T
    information = np.logaddexp(0, np.where(bits, -logits, logits) / 256).sum() / np.log(2)
    assert 8 * len(encode(message)) == pytest.approx(information, rel=0.005)


def test_plain_and_adaptive_numbers():
    numbers = np.random.default_rng(3).geometric(0.05, (700, 3)) - 5
    numbers[:21] = (1 << np.arange(63)).reshape(-1, 3)
    numbers[21] = 0, 2**63 - 1, 1 - 2**63
    writer = Bits()
    writer.code_plain(2**70 + 5, 71)
    code_coefficients(writer, numbers.copy())  # each as an adaptive number, by its column's contexts, and a sign
    payload = writer.finish()

    reader = Bits(payload, NO_LIMIT)
    assert reader.code_plain(0, 71) == 2**70 + 5
    assert np.array_equal(code_coefficients(reader, np.zeros_like(numbers)), numbers)
    reader.finish()

    plain, contexts = PlainBits(payload), [[Context() for _ in range(128)] for _ in range(3)]
    assert plain.plain(71) == 2**70 + 5
    for (_, column), number in np.ndenumerate(numbers):
        assert plain.number(contexts[column]) == abs(number)
        assert number == 0 or plain.bit(0) == (number < 0)
    assert plain.is_used_up()


def test_a_payload_must_be_used_exactly():
    message = drawn([100] * 600 + [-900] * 10)
    payload, logits = encode(message), [logit for _, logit in message]
    for wrong_logits in logits[:500], logits[:550], logits + [100] * 600:
        with pytest.raises(StreamError, match="does not match"):
            decode(payload, wrong_logits)
    for wrong_payload in b"", payload + b"\0", b"four" + payload:
        with pytest.raises(StreamError):
            decode(wrong_payload, logits)
    with pytest.raises(StreamError, match="claims more"):
        decode(payload, logits, limit=511)


@pytest.mark.parametrize("words", [0, 1, 30])
def test_blocks_that_are_only_claimed_take_no_memory(words):
    """The counts claim 26 GB."""
    noise = np.random.default_rng(4).integers(1, 2**32, words, np.uint32)
    payload = with_counts(stack.AnsCoder(noise), [2**23 - 1] * 49)
    tracemalloc.start()
    with pytest.raises(StreamError, match="does not match"):
        decode(payload, [0] * 1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000
