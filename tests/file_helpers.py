import io

from pcacodec.formats import write


def written(cloud, **options):
    file = io.BytesIO()
    write(file, cloud, **options)
    return file.getvalue()


def assert_same(points, expected):
    assert points.dtype == expected.dtype
    assert points.tobytes() == expected.tobytes()


def mutated(data, rng):
    data, words = bytearray(data), [b"-1", b"99999999999", b"list uchar", b"\n", b"\r", b" ", b"nan", b"1e999", b"0"]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), rng.choice([400, len(data)])))
        data[at : at + rng.choice([0, 1, 1, 4, 30])] = rng.choice([rng.choice(words), rng.randbytes(1)])
    return bytes(data[: rng.choice([len(data)] * 4 + [rng.randrange(len(data))])])
