"""`pcacodec eval`: what a decoded cloud lost, or a sweep over the rates."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from pcacodec.cli import eval_results as results
from pcacodec.cli import messages, options
from pcacodec.cli.eval_options import add_encoder_options, given_values
from pcacodec.cli.eval_runs import Comparison, run_study
from pcacodec.cli.help_sections import SectionedCommand, heading
from pcacodec.colour import MODELS
from pcacodec.errors import OptionError, OutputError
from pcacodec.evaluation import folders
from pcacodec.evaluation.anchors import Anchors
from pcacodec.evaluation.figures import check_figure
from pcacodec.evaluation.inputs import Decoding
from pcacodec.evaluation.measures import Request
from pcacodec.evaluation.plan import Plan
from pcacodec.evaluation.plot import MOST_PANELS, plot_curves
from pcacodec.evaluation.render import VIEWS
from pcacodec.evaluation.study import Study
from pcacodec.evaluation.sweep import RAHT, decoding_options
from pcacodec.system.csv_files import write_csv
from pcacodec.system.output import claim_output

FILE = click.Path(readable=False, path_type=Path)
ONLY_FOR_SWEEPS = ("plot", "anchors", "total", "model")  # and the options that come from `encode`
ONLY_FOR_COMPARISONS = ("exact", "ignore")
EXAMPLES = """\b
Examples:
  pcacodec eval scan.ply back.ply --render compare.png
  pcacodec eval survey.laz survey.pcac --exact --ignore colour
  pcacodec eval frames/ show.pcac
  pcacodec eval scan.ply --csv ours.csv
  pcacodec eval loot.ply --visual --anchor gpcc --plot curves.png"""


@click.command("eval", cls=SectionedCommand, epilog=EXAMPLES)
@click.argument("reference", metavar="REF", type=FILE)
@click.argument("decoded", metavar="[DECODED]", type=FILE, required=False)
@heading("Comparing")
@click.option("--exact", is_flag=True, help="Exit with status 1 if anything differs.")
@click.option(
    "--ignore", multiple=True, metavar="NAME,...", help="Let these differ: colour, order, metadata or any property."
)
@click.option(
    "--peak", type=float, metavar="P", help="The peak of D1 and D2.  [default: 2^bits - 1, or the longest side]"
)
@options.weights
@options.device
@options.threads
@heading("Output and messages")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@click.option("--csv", "csv_path", type=FILE, metavar="F", help="Write the rows as CSV.")
@click.option("--render", type=FILE, metavar="F", help="Draw original, decoded and error; in a sweep, the middle rate.")
@click.option("--view", type=click.Choice(VIEWS), help="The side that --render looks from.")
@options.force
@options.verbosity
@heading("Sweeping")
@click.option("--plot", type=FILE, metavar="F", help="Draw the rate-distortion curves: .png, .svg or .pdf.")
@click.option(
    "--anchor", "anchors", type=FILE, multiple=True, metavar="CSV", help="Give BD-rates against its curves, or gpcc's."
)
@click.option("--total", is_flag=True, help="Count the whole stream, even if only the colour is swept.")
@click.option(
    "--model",
    type=click.Choice([*MODELS, RAHT]),
    multiple=True,
    default=MODELS[:1],
    envvar="PCACODEC_MODEL",
    help="The colour model to sweep, or the plain RAHT baseline; repeatable.  [default: multiscale]",
)
def command(
    reference: Path,
    decoded: Path | None,
    exact: bool,
    ignore: tuple[str, ...],
    peak: float | None,
    as_json: bool,
    csv_path: Path | None,
    render: Path | None,
    view: str | None,
    plot: Path | None,
    anchors: tuple[Path, ...],
    total: bool,
    force: bool,
    **coding: Any,
) -> None:
    """Say what differs between REF and DECODED, and measure colour and geometry as MPEG's pc_error does.

    DECODED is a cloud or a stream. Its positions, properties, order and metadata are all compared. A folder of
    frames is compared with a folder or a sequence, frame by frame and in the mean.

    Without DECODED, encode and decode REF at each rate and give bits, PSNR and time. REF may be a folder of clouds,
    or with --fps of frames.
    """
    _check_options(reference, decoded, render)
    request = Request(peak)
    if reference.is_dir():
        clouds = {name: reference / path for name, path in folders.clouds_in(reference).items()}
    else:
        clouds = {reference.stem: reference}
    if plot and len(clouds) > MOST_PANELS and not coding["fps"]:
        raise OptionError(f"--plot draws at most {MOST_PANELS} clouds, not {len(clouds)}")
    _check_outputs(csv_path, plot, render, force, inputs=[*clouds.values(), *anchors, decoded])

    result: dict[str, Any]
    if decoded:
        arguments = {"ignore": ignore, "peak": peak, "render": render, "view": view}
        comparison = Comparison(exact, Decoding(**decoding_options(coding)), arguments)
        failed = comparison.run(clouds, reference, decoded)
        rows, mean = comparison.rows, comparison.mean()
        result = {"rows": rows, "deltas": [], "mean": mean} if reference.is_dir() else rows[0]
        tables = [rows, [mean]] if len(rows) > 1 else [rows]
    else:
        plan = Plan.of(given_values(coding), total)
        total = plan.total
        anchor_files = [Anchors.named(name, total, plan.moves_points) for name in anchors]
        study = Study(plan, anchor_files, request, render, view)
        failed = run_study(study, clouds, reference)
        rows, deltas = study.rows, study.deltas + study.mean_deltas()
        result, tables = {"rows": rows, "deltas": deltas}, [rows, deltas]
        if rows and plot:
            curves = {messages.printable(name): curves for name, curves in study.curves.items()}
            plot_curves(plot, curves, ours={row["codec"] for row in rows}, total=total)

    if rows and csv_path:
        write_csv(csv_path, [results.as_cells(row) for row in rows], overwrite=force)
    if as_json:
        click.echo(results.as_json(result))
    elif rows:
        click.echo("\n\n".join(results.as_table(table, total) for table in tables if table))
    if failed:
        raise SystemExit(1)


ENCODER_OPTIONS = add_encoder_options(command)


def _check_options(reference: Path, decoded: Path | None, render: Path | None) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if context.get_parameter_source(str(option.name)) != ParameterSource.COMMANDLINE:
            continue
        if decoded and option.name in (*ONLY_FOR_SWEEPS, *ENCODER_OPTIONS):
            raise OptionError(f"{option.opts[0]} is for a sweep over the rates: leave out DECODED")
        if not decoded and option.name in ONLY_FOR_COMPARISONS:
            raise OptionError(f"{option.opts[0]} compares two clouds: name DECODED too")
    if decoded and decoded.is_dir() and reference.is_file():
        raise OptionError("REF and DECODED must be two files or two folders, or a folder and a sequence")
    if str(reference) == str(decoded) == "-":
        raise OptionError("only one of REF and DECODED can come from stdin")
    if render and reference.is_dir():
        raise OptionError("--render draws one cloud: name a file, not a folder")


def _check_outputs(
    csv_path: Path | None, plot: Path | None, render: Path | None, force: bool, inputs: list[Path | None]
) -> None:
    outputs = [path for path in (csv_path, plot, render) if path]
    for path in outputs:
        claim_output(path, force, *inputs)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise OutputError("--csv, --plot and --render each need a file of their own")
    for path in filter(None, (plot, render)):
        check_figure(path)
