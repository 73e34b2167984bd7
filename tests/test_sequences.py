"""Sequences from Python."""

import io
import os
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

import forgery
import numpy as np
import pytest
from conftest import FAULTS, INPUTS, exact_rows, scan_cloud, voxel_cloud
from frames import blocks_of, flipped, frames_of, moving_frame, renamed, sequence_of, with_groups, write_frames
from hypothesis import given, settings
from hypothesis import strategies as st
from program import contents

import pcacodec
from pcacodec import InputError, OptionError, OutputError, PointCloud, SequenceReader, SequenceWriter, StreamError
from pcacodec.stream.patches import read_changes, write_changes
from pcacodec.stream.wire import Reader, Writer

FRAMES = [moving_frame(number) for number in range(10)]
EMPTY = PointCloud(FRAMES[0].points[:0])


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    """Ten lossless frames, in groups of four."""
    return sequence_of(FRAMES, tmp_path_factory.mktemp("show") / "show.pcac", keyint=4, lossless=True)


def records(clouds):
    return [(cloud.points.dtype, cloud.points.tobytes()) for cloud in clouds]


def test_the_reader_has_a_length_indices_and_iteration(show):
    with SequenceReader(show) as reader:
        assert (len(reader), reader.fps, reader.keyint) == (10, 30, 4)
        assert reader.names == [f"00000{number}.ply" for number in range(10)]
        assert records(reader) == records(FRAMES)
        jumps = [6, 6, 5, 7, -1, 0, np.int64(3)]
        assert records(reader[number] for number in jumps) == records(FRAMES[number] for number in jumps)
        assert records(reader[8:1:-3]) == records(FRAMES[8:1:-3])
        for number in 10, -11:
            with pytest.raises(IndexError):
                reader[number]


def test_lossy_frames_keep_their_positions_and_reach_the_summarys_psnr():
    with SequenceWriter("show.pcac", fps=30000 / 1001, keyint=4, rate=4, verify=True) as writer:
        for frame in FRAMES:
            writer.write(frame)
    with SequenceReader("show.pcac") as reader:
        assert reader.fps == 30000 / 1001
        assert [frame.xyz.tolist() for frame in reader] == [frame.xyz.tolist() for frame in FRAMES]
        psnrs = [pcacodec.evaluate(frame, back).psnr_y for frame, back in zip(FRAMES, reader, strict=True)]
    assert writer.summary.psnr_y == pytest.approx(np.mean(psnrs), abs=0.01)
    assert writer.summary.verified and writer.summary.info == pcacodec.info("show.pcac")


def test_each_frame_reaches_a_psnr():
    with SequenceReader(sequence_of(FRAMES[:3], "show.pcac", psnr=36)) as reader:
        for frame, back in zip(FRAMES[:3], reader, strict=True):
            assert 36 <= pcacodec.evaluate(frame, back).psnr_y < 36.5


def test_info_adds_up_and_a_frame_has_little_overhead(show):
    info = pcacodec.info(show)
    assert (info.frames, info.groups, info.points) == (10, 3, sum(map(len, FRAMES)))
    assert (info.size, info.bitrate, info.lossless) == (len(show), 8 * len(show) * 3, True)
    assert [frame.key for frame in info.per_frame] == [number % 4 == 0 for number in range(10)]
    assert [frame.points for frame in info.per_frame] == list(map(len, FRAMES))
    assert sum(frame.bytes.colour for frame in info.per_frame) == info.bytes.colour
    assert 0 < len(show) - sum(sum(astuple(frame.bytes)) for frame in info.per_frame) < 80
    assert np.mean([frame.bytes.header for frame in info.per_frame if not frame.key]) < 20


def test_a_group_is_as_its_page_says_and_its_key_frame_is_a_still(show):
    frames = list(frames_of(show[blocks_of(show)[2]]))
    assert [name for name, *_ in frames] == [b"000004.ply", b"000005.ply", b"000006.ply", b"000007.ply"]
    _, _, header, payloads = frames[0]
    still_header, still_tile = forgery.blocks_of(pcacodec.encode(FRAMES[4], lossless=True))
    assert payloads == forgery.payloads_of(still_tile)
    assert bytes(8) in header and len(header) == len(still_header)


@settings(derandomize=True)
@given(st.binary(max_size=60), st.lists(st.tuples(st.integers(0, 59), st.integers(0, 255)), max_size=4))
def test_any_description_comes_back_from_its_changes(before, edits):
    description, out = bytearray(before), Writer()
    for place, byte in edits:
        description[place : place + 1] = [byte]
    write_changes(out, bytes(description), before)
    assert read_changes(Reader(bytes(out)), before) == description


def test_frames_of_every_kind_decode_to_the_files_that_still_streams_give():
    nan_rows, labels = pcacodec.read(INPUTS / "nan_rows_binary.ply"), pcacodec.read(FAULTS / "labels.ply")
    folder = write_frames("in", [EMPTY, FRAMES[0], EMPTY, FRAMES[1], scan_cloud(), scan_cloud(900), nan_rows, labels])
    for path in FAULTS / "colour_times_256.laz", FAULTS / "normals.pcd", INPUTS / "comment_utf8.ply":
        (folder / path.name).write_bytes(path.read_bytes())
    pcacodec.encode_sequence("in", "show.pcac", fps=10, lossless=True, verify=True)
    pcacodec.decode_sequence("show.pcac", "frames")
    pcacodec.encode_folder("in", "streams", lossless=True, threads=1)
    pcacodec.decode_folder("streams", "stills", threads=1)
    assert contents("frames") == contents("stills") and len(contents("frames")) == 11


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(0, 300), st.sampled_from([0.001, 1, 3]), st.integers(-600, 600)), min_size=1, max_size=5
    ),
    st.integers(1, 5),
    st.sampled_from([{"lossless": True}, {"rate": 2}, {"tile_points": 64}, {"preset": "fast"}]),
)
def test_any_frames_come_back(shapes, keyint, options):
    ball = voxel_cloud(5)
    clouds = [
        PointCloud.from_arrays(ball.xyz[:count] * scale + shift, ball.rgb[:count]) for count, scale, shift in shapes
    ]
    stream, colour = io.BytesIO(), "lossless" in options
    with SequenceWriter(stream, fps=1, keyint=keyint, **options) as writer:
        for cloud in clouds:
            writer.write(cloud)
    with SequenceReader(stream.getvalue()) as reader:
        assert [exact_rows(back, colour) for back in reader] == [exact_rows(cloud, colour) for cloud in clouds]


def test_a_box_and_a_level_hold_for_each_frame():
    data = sequence_of(FRAMES[:4], "show.pcac", lossless=True, tile_points=500)
    with SequenceReader(data, box=(0, 0, 0, 99, 9, 99)) as boxed:
        assert records(boxed) == records(PointCloud(frame.points[frame.points["y"] <= 9]) for frame in FRAMES[:4])
    with SequenceReader(sequence_of(FRAMES[:4], "show.pcac", lossless=True), level=2) as previews:
        for frame, preview in zip(FRAMES[:4], previews, strict=True):
            assert records([preview]) == records([pcacodec.decode(pcacodec.encode(frame, lossless=True), level=2)])


def test_attributes_only_takes_a_folder_of_positions():
    pcacodec.encode_sequence(write_frames("in", FRAMES[:3]), "show.pcac", fps=30, lossless=True, attributes_only=True)
    with SequenceReader("show.pcac", geometry="in") as reader:
        assert records([reader[2]]) == records(FRAMES[2:3])
    with pytest.raises(OptionError, match="has no positions"):
        pcacodec.decode_sequence("show.pcac", "out")
    assert not os.path.exists("out")


def test_the_bytes_depend_neither_on_the_workers_nor_on_how_frames_come():
    write_frames("in", FRAMES)
    seen = []
    pcacodec.encode_sequence("in", "one", fps=30, keyint=3, threads=1, progress=lambda *both: seen.append(both))
    with (
        ThreadPoolExecutor(2) as executor,
        SequenceWriter("two", fps=30, keyint=3, threads=4, executor=executor) as writer,
    ):
        reused = np.empty(3000, FRAMES[0].points.dtype)
        for number, frame in enumerate(FRAMES):
            reused[: len(frame)] = frame.points
            writer.write(reused[: len(frame)], name=str(number))
    assert Path("one").read_bytes() == Path("two").read_bytes()
    assert sorted(os.listdir()) == ["in", "one", "two"]
    assert seen == sorted(seen) and seen[-1] == (10, 10)


def test_memory_does_not_grow_with_the_length():
    def peak(frames):
        tracemalloc.start()
        with SequenceWriter("show.pcac", fps=30, keyint=2, threads=1, overwrite=True, preset="fast") as writer:
            for _ in range(frames):
                writer.write(PointCloud(cloud.points.copy()))
        with SequenceReader("show.pcac", threads=1) as reader:
            assert sum(map(len, reader)) == frames * len(cloud)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    cloud = moving_frame(0, radius=25)
    assert peak(6) > peak(36) - 10 * cloud.points.nbytes


def test_damaged_groups_are_named_and_the_others_decode(show):
    _, first, _, last, _ = blocks_of(show)
    damaged = flipped(show, first.start - 1, last.stop - 1)
    for read in pcacodec.info, lambda data: pcacodec.decode_sequence(data, "out"):
        with pytest.raises(StreamError, match="frames 0 to 3, 8 to 9 are lost"):
            read(damaged)
    assert not os.path.exists("out")
    with SequenceReader(damaged) as reader:
        with pytest.raises(StreamError, match="frames 8 to 9 are lost"):
            reader[9]
        assert records(reader[4:8]) == records(FRAMES[4:8])


def test_a_damaged_header_or_index_loses_no_frame(show):
    header, *_, index = blocks_of(show)
    for place in [*range(header.start - 1, header.stop + 4), *range(index.start - 1, len(show))]:
        with pytest.raises(StreamError, match="no frame is lost: `frames` 0:10"):
            pcacodec.info(flipped(show, place))
        with SequenceReader(flipped(show, place)) as reader:
            assert records(reader[8:9]) == records(FRAMES[8:9])


def test_a_truncated_stream_gives_its_whole_groups(show):
    cut = show[: blocks_of(show)[3].start + 9]
    with SequenceReader(cut) as reader:
        assert records(reader[:8]) == records(FRAMES[:8])
        for read in len, list, lambda reader: reader[8], lambda reader: reader[4:], lambda _: pcacodec.info(cut):
            with pytest.raises(StreamError, match="frames from 8 on are lost"):
                read(reader)
    for length in range(0, len(show), 97):
        with pytest.raises(StreamError):
            pcacodec.decode_sequence(show[:length], "out")


def test_a_group_in_another_place_is_refused(show):
    _, first, second, *_ = blocks_of(show)
    one, two = (show[block.start - 2 : block.stop + 4] for block in (first, second))
    with pytest.raises(StreamError, match="frames 0 to 7 are lost"):
        pcacodec.info(show.replace(one + two, two + one))


def test_forged_groups_are_refused_or_decode_to_the_same_points():
    data = sequence_of([moving_frame(number, radius=4) for number in range(3)], "show.pcac", lossless=True)
    group, true = data[blocks_of(data)[1]], records(SequenceReader(data))
    assert with_groups(data, [group]) == data
    for place in range(0, len(group), 7):
        try:
            decoded = records(SequenceReader(with_groups(data, [flipped(group, place)])))
        except pcacodec.PcacodecError:
            continue
        assert [points for _, points in decoded] == [points for _, points in true]


@pytest.mark.parametrize(
    "name", ["../up.ply", "{here}/up.ply", "a/b.ply", "..", "", ".profile", "a\0.ply", "\ud800.ply"]
)
def test_a_name_never_leaves_the_folder(name, tmp_path):
    name = name.format(here=tmp_path)
    data = sequence_of(FRAMES[:1], "show.pcac")
    assert SequenceReader(renamed(data, b"fine.ply")).names == ["fine.ply"]
    with pytest.raises(StreamError, match="name"):
        pcacodec.decode_sequence(renamed(data, name.encode(errors="surrogatepass")), "out")
    assert os.listdir() == ["show.pcac"]


def test_the_writer_refuses_a_bad_frame_and_goes_on():
    with SequenceWriter("show.pcac", fps=30) as writer:
        writer.write(FRAMES[0], "a.pcd")
        for cloud, name in (FRAMES[1], "a.pcd"), (FRAMES[1], "../b.ply"), (np.zeros((4, 2)), "b.ply"):
            with pytest.raises(InputError):
                writer.write(cloud, name)
        writer.write(INPUTS / "intensity.ply")
    assert SequenceReader(Path("show.pcac").read_bytes()).names == ["a.pcd", "intensity.ply"]
    with pytest.raises(OutputError, match="closed"):
        writer.write(FRAMES[0])
    with pytest.raises(OutputError, match="already exists"):
        SequenceWriter("show.pcac", fps=30)


def test_two_writers_do_not_share_an_output_and_no_frames_make_none():
    first = SequenceWriter("show.pcac", fps=30)
    with pytest.raises(OutputError, match="being written by another process"):
        SequenceWriter("show.pcac", fps=30)
    with pytest.raises(InputError, match="at least one frame"):
        first.close()
    assert os.listdir() == []


@pytest.mark.parametrize(
    "options",
    [{"fps": 0}, {"fps": np.nan}, {"keyint": 0}, {"keyint": 1.5}, {"size": 1000}, {"bitrate": "1M", "lossless": True}],
)
def test_bad_options_are_named(options):
    with pytest.raises(OptionError, match=f"`{next(iter(options))}`"):
        SequenceWriter("show.pcac", **{"fps": 30} | options)


def test_a_still_stream_and_a_sequence_are_told_apart(show):
    with pytest.raises(StreamError, match="is a sequence"):
        pcacodec.decode(show)
    with pytest.raises(StreamError, match="one cloud"):
        SequenceReader(pcacodec.encode(FRAMES[0]))


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[1] / "docs" / "video.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert os.listdir("frames")


def test_a_visual_sequence_says_how_far_its_points_moved():
    frames = [EMPTY, *FRAMES[:3]]
    data = sequence_of(frames, "show.pcac", visual=True, rate=4, verify=True)
    info, errors = pcacodec.info(data), list(map(pcacodec.evaluate, frames[1:], SequenceReader(data)[1:]))
    assert (info.positions, info.visual.source_points) == ("resampled", sum(map(len, frames)))
    assert 1 <= info.visual.moved_most / max(each.hausdorff for each in errors) + 1e-6 < 1.05
    assert info.visual.moved_rms == pytest.approx(np.mean([each.rms_distance for each in errors]), rel=0.05)
