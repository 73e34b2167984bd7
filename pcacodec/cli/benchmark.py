"""`pcacodec benchmark`: every performance figure in the docs, as Markdown."""

import os
import tempfile
from functools import partial
from pathlib import Path

import click

from pcacodec.cli import options
from pcacodec.cli.progress import progress
from pcacodec.colour import PRESETS
from pcacodec.errors import InputError, OptionError
from pcacodec.evaluation.benchmark import draco, files, sizes, speed, video, visual
from pcacodec.evaluation.benchmark.bench import Bench, Subject
from pcacodec.evaluation.figures import check_figure
from pcacodec.evaluation.folders import regular_file
from pcacodec.evaluation.sweep import Sweep
from pcacodec.formats import EXTENSIONS
from pcacodec.system.output import claim_output

SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (
        *(sizes.colour, sizes.lossless, sizes.tiles, sizes.paper),
        *(speed.time, speed.others, speed.frames, speed.api, speed.sparsepcac),
        *(files.native, files.large, files.folder),
        *(visual.visual, visual.visual_time, draco.draco),
        *(video.video, video.video_visual, video.video_time),
    )
}
LARGE_POINTS = (10_000_000, 50_000_000)
PLOTTED = ("colour", "paper", "visual", "video-visual")
PROGRAM = click.Path(exists=True, dir_okay=False, executable=True, path_type=Path)


@click.command(
    "benchmark",
    epilog="\b\nSections:\n"
    + "".join(f"  {name:<14}{section.__doc__}\n" for name, section in SECTIONS.items())
    + """
\b
Examples:
  pcacodec benchmark bench/ --native native/ --tmc3 ./tmc3 --plots . > results.md
  pcacodec benchmark bench/ -s colour --preset default --cloud loot""",
)
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option(
    "-s",
    "--section",
    "sections",
    type=click.Choice(list(SECTIONS)),
    metavar="NAME",
    multiple=True,
    help="Run only this section; repeatable.",
)
@click.option("--cloud", "names", multiple=True, metavar="NAME", help="Use only DIR/NAME.ply; repeatable.")
@click.option("--preset", "presets", type=click.Choice(PRESETS), multiple=True, help="Only this preset; repeatable.")
@click.option("--native", type=options.FOLDER, metavar="DIR", help="Files as published, for 'native' and 'draco'.")
@click.option(
    "--sequence", "sequences", type=options.FOLDER, multiple=True, metavar="DIR", help="A folder of frames; repeatable."
)
@click.option("--tmc3", type=PROGRAM, help="G-PCC v23's program, to time beside ours.")
@click.option("--draco", "draco_programs", type=PROGRAM, nargs=2, metavar="ENCODER DECODER", help="Draco's programs.")
@click.option("--plots", type=options.FOLDER, metavar="DIR", help="Draw the sections' curves there, as rd-NAME.png.")
@click.option("--repeats", type=click.IntRange(1), default=5, show_default=True, help="Runs for each median time.")
@click.option(
    "--points", type=click.IntRange(1), multiple=True, help="Sizes for 'large'.  [default: 10 and 50 million]"
)
@click.option(
    "--files", "file_count", type=click.IntRange(1), default=200, show_default=True, help="Clouds for 'folder'."
)
@options.weights
@options.force
@options.verbosity
def command(
    folder: Path,
    sections: tuple[str, ...],
    names: tuple[str, ...],
    presets: tuple[str, ...],
    native: Path | None,
    sequences: tuple[Path, ...],
    tmc3: Path | None,
    draco_programs: tuple[Path, Path] | None,
    plots: Path | None,
    repeats: int,
    points: tuple[int, ...],
    file_count: int,
    weights: Path | None,
    force: bool,
) -> None:
    """Measure size, time and memory on the voxelised PLY files in DIR, and print Markdown tables."""
    needs = {
        "native": (native, "--native DIR"),
        "draco": (native and draco_programs, "--native DIR and --draco ENCODER DECODER"),
    } | dict.fromkeys(("video", "video-visual", "video-time"), (sequences, "--sequence DIR"))
    lacking = {name: flags for name, (given, flags) in needs.items() if not given}
    chosen = list(dict.fromkeys(sections)) or [name for name in SECTIONS if name not in lacking]
    for name in chosen:
        if name in lacking:
            raise OptionError(f"the section {name!r} needs {lacking[name]}")
    if not hasattr(os, "wait4"):
        raise OptionError("the benchmark runs on Linux and macOS")
    pictures = {name: plots / f"rd-{name}.png" for name in PLOTTED if plots and name in chosen}
    for path in pictures.values():
        check_figure(path)
        claim_output(path, force)
    subjects = [Subject(path) for path in _files_in(folder, (".ply",), names)]
    published = _files_in(native, EXTENSIONS) if native else []
    sweeps: dict[str, Sweep] = {}
    for name in chosen:
        with tempfile.TemporaryDirectory(prefix="pcacodec-") as scratch, progress(name) as update:
            bench = Bench(
                subjects=subjects,
                native=published,
                sequences=[path.resolve() for path in sequences],
                scratch=Path(scratch),
                tmc3=tmc3.absolute() if tmc3 else None,
                draco=[path.absolute() for path in draco_programs or ()],
                presets=list(dict.fromkeys(presets or PRESETS)),
                weights=weights,
                repeats=repeats,
                large_points=points or LARGE_POINTS,
                folder_files=file_count,
                plot=pictures.get(name),
                working_on=partial(update, 0, None),
                sweeps=sweeps,
            )
            parts = [*SECTIONS[name](bench), bench.weights_in_words()]
        click.echo("\n\n".join([f"## {SECTIONS[name].__doc__}", *parts]) + "\n")


def _files_in(folder: Path, extensions: tuple[str, ...], names: tuple[str, ...] = ()) -> list[Path]:
    paths = [path for path in sorted(folder.absolute().glob("[!.]*")) if path.suffix.lower() in extensions]
    if missing := set(names) - {path.stem for path in paths}:
        raise InputError(f"{folder} holds no {min(missing)}.ply")
    if not paths:
        raise InputError(f"{folder} holds no {' or '.join(extensions)} files")
    return [regular_file(path) for path in paths if not names or path.stem in names]
