# cython: language_level=3
# mypy: disable-error-code="valid-type, attr-defined"
"""Range asymmetric numeral systems (rANS; Duda, 2013), with a 64-bit state, 32-bit words and 24-bit probabilities.

The coder is a stack: symbols are popped in the reverse of the order in which they were pushed. Popping never fails and
never reads outside the words, whatever they hold. docs/format/entropy-coder.md specifies the arithmetic.
"""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t, uint64_t
from cython.cimports.pcacodec.core.ans import BUCKET_BITS, PRECISION, WORD_BITS, Stack, Table


def fill_table(table: cython.pointer[Table], starts: cython.const[uint32_t][::1]) -> cython.void:
    symbol: cython.int
    bucket: uint32_t
    for symbol in range(starts.shape[0]):
        table.starts[symbol] = starts[symbol]
    symbol = 0
    for bucket in range(1 << BUCKET_BITS):
        while starts[symbol + 1] <= bucket << (PRECISION - BUCKET_BITS):
            symbol += 1
        table.first_symbols[bucket] = symbol


# Encoding


def empty_stack(room: cython.pointer[uint32_t]) -> Stack:
    """`room` must hold a word for each symbol that will be pushed, and two for `seal`."""
    return Stack(state=0, words=room, size=0)


def push(stack: cython.pointer[Stack], table: cython.pointer[cython.const[Table]], symbol: cython.int) -> cython.void:
    push_slots(stack, table.starts[symbol], table.starts[symbol + 1])


def push_uniform(stack: cython.pointer[Stack], symbols: uint32_t, symbol: uint32_t) -> cython.void:
    """One of so many equally likely symbols. The last also gets the slots that are left over."""
    width: uint32_t = (1 << PRECISION) // symbols
    push_slots(stack, symbol * width, 1 << PRECISION if symbol == symbols - 1 else (symbol + 1) * width)


def push_octets(
    stack: cython.pointer[Stack],
    table: cython.pointer[cython.const[Table]],
    octets: cython.pointer[cython.const[uint8_t]],
    count: cython.Py_ssize_t,
) -> cython.void:
    """Pushes the last one first, so that they are popped in order."""
    i: cython.Py_ssize_t
    for i in range(count - 1, -1, -1):
        push(stack, table, octets[i])


def push_slots(stack: cython.pointer[Stack], start: uint32_t, end: uint32_t) -> cython.void:
    width: uint32_t = end - start
    if stack.state >> (2 * WORD_BITS - PRECISION) >= width:  # the new state would not fit
        stack.words[stack.size] = cython.cast(uint32_t, stack.state)
        stack.size += 1
        stack.state >>= WORD_BITS
    stack.state = (stack.state // width << PRECISION) + start + stack.state % width


def seal(stack: cython.pointer[Stack]) -> cython.void:
    """Moves the state into the words, which are then the whole stream."""
    while stack.state:
        stack.words[stack.size] = cython.cast(uint32_t, stack.state)
        stack.size += 1
        stack.state >>= WORD_BITS


# Decoding


def open_stack(words: cython.pointer[uint32_t], size: cython.Py_ssize_t) -> Stack:
    """Undoes `seal`. The last word must not be zero."""
    stack: Stack = Stack(state=0, words=words, size=size)
    refill(cython.address(stack))
    refill(cython.address(stack))
    return stack


def pop(stack: cython.pointer[Stack], table: cython.pointer[cython.const[Table]]) -> cython.int:
    slot: uint32_t = top_slot(stack)
    symbol: cython.int = table.first_symbols[slot >> (PRECISION - BUCKET_BITS)]
    while table.starts[symbol + 1] <= slot:
        symbol += 1
    pop_slots(stack, table.starts[symbol], table.starts[symbol + 1])
    return symbol


def pop_uniform(stack: cython.pointer[Stack], symbols: uint32_t) -> uint32_t:
    width: uint32_t = (1 << PRECISION) // symbols
    symbol: uint32_t = min(top_slot(stack) // width, symbols - 1)
    pop_slots(stack, symbol * width, 1 << PRECISION if symbol == symbols - 1 else (symbol + 1) * width)
    return symbol


def pop_eight_octets(stack: cython.pointer[Stack], table: cython.pointer[cython.const[Table]]) -> uint64_t:
    """The first is the lowest byte of the result."""
    octets: uint64_t = 0
    i: cython.int
    for i in range(8):
        octets |= cython.cast(uint64_t, pop(stack, table)) << 8 * i
    return octets


def skip(
    stack: cython.pointer[Stack], table: cython.pointer[cython.const[Table]], count: cython.Py_ssize_t
) -> cython.void:
    """Pops `count` symbols, in a time that the words bound however large the count is."""
    # A state within symbol 0's slots has no words under it, and popping leaves it as it is.
    while count and stack.state >= table.starts[1]:
        pop(stack, table)
        count -= 1


def top_slot(stack: cython.pointer[cython.const[Stack]]) -> uint32_t:
    return stack.state & ((1 << PRECISION) - 1)


def pop_slots(stack: cython.pointer[Stack], start: uint32_t, end: uint32_t) -> cython.void:
    stack.state = (stack.state >> PRECISION) * (end - start) + (top_slot(stack) - start)
    refill(stack)


def refill(stack: cython.pointer[Stack]) -> cython.void:
    if stack.state >> WORD_BITS == 0 and stack.size:
        stack.size -= 1
        stack.state = stack.state << WORD_BITS | stack.words[stack.size]
