"""What `pcacodec eval` does with each cloud: compare it with its decoded one, or sweep it."""

from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

from pcacodec import formats
from pcacodec.api import Cloud
from pcacodec.cli import eval_results as results
from pcacodec.cli import messages, options
from pcacodec.cli.progress import progress
from pcacodec.errors import InputError, OptionError, StreamError, WeightsError
from pcacodec.evaluation import folders
from pcacodec.evaluation.inputs import Decoding
from pcacodec.evaluation.metrics import Quality, evaluate
from pcacodec.evaluation.sequences import Frames, mean_errors, open_frames
from pcacodec.evaluation.study import Study
from pcacodec.evaluation.tables import Row

Clouds = dict[str, Path]  # by the name that their rows get


@dataclass
class Comparison:
    """Gathers a row for each pair that can be read."""

    exact: bool
    decoding: Decoding
    arguments: dict[str, Any]  # the others of `evaluate`

    rows: list[Row] = field(default_factory=list)
    qualities: list[Quality] = field(default_factory=list)

    def run(self, clouds: Clouds, reference: Path, decoded: Path) -> bool:
        """Returns whether any pair could not be read, or is not as exact as it must be."""
        if not reference.is_dir():
            (name,) = clouds
            self._tell_how_measured(name, self._add(name, reference, options.input_of(str(decoded))))
            failed = False
        elif decoded.is_dir():
            failed = self._run_on_folder(clouds, reference, decoded)
        else:
            failed = self._run_on_sequence(clouds, Frames(reference), decoded)
        return failed or (self.exact and any(quality.differences for quality in self.qualities))

    def mean(self) -> Row:
        return {"cloud": f"mean of {len(self.rows)}", **asdict(mean_errors(self.qualities))}

    def _run_on_folder(self, clouds: Clouds, reference: Path, decoded: Path) -> bool:
        def compare(name: str, path: Path) -> None:
            other = folders.decoded_file(decoded, path.relative_to(reference), path)
            self._tell_how_measured(name, self._add(name, path, options.input_of(str(other))))

        return _for_each(clouds, compare)

    def _run_on_sequence(self, clouds: Clouds, source: Frames, decoded: Path) -> bool:
        names = {path: name for name, path in clouds.items()}
        with options.named_input(str(decoded)) as stream, open_frames(stream, source, self.decoding) as frames:

            def compare(name: str, path: Path) -> None:
                cloud, frame = frames.of(path)
                self._add(name, path, cloud, bytes=sum(astuple(frame.bytes)), weights=frames.info.weights)

            return _for_each({names[path]: path for path in source.paths}, compare)

    def _add(self, name: str, path: Path, decoded: Cloud, **further_cells: Any) -> Quality:
        quality = evaluate(options.input_of(str(path)), decoded, **self.decoding._asdict(), **self.arguments)
        self.qualities.append(quality)
        self.rows.append({"cloud": name, **asdict(quality)} | further_cells)
        if self.exact and quality.differences:
            messages.error(f"{path}: {quality.verdict}")
        return quality

    def _tell_how_measured(self, name: str, quality: Quality) -> None:
        if self.exact and quality.differences:
            return
        if quality.hausdorff:
            messages.say(
                f"{name}: the positions differ, so each point was compared with its nearest neighbour: "
                f"{quality.rms_distance:.3g} away (RMS) and at most {quality.hausdorff:.3g}, in the cloud's units"
            )
        elif results.duplicates_matter(asdict(quality)):
            messages.say(
                f"{name}: points share positions, and pc_error's PSNR compares only their means; "
                f"point for point, Y-PSNR is {quality.psnr_y_per_point:.2f} dB"
            )


def run_study(study: Study, clouds: Clouds, reference: Path) -> bool:
    """Returns whether any cloud failed."""

    def sweep(name: str, path: Path) -> None:
        source = Frames(path) if study.plan.is_sequence else formats.read(options.input_of(str(path)))
        with progress(name, "streams") as update:
            study.add(name, source, update)

    if study.plan.is_sequence:
        sweep(reference.resolve().name, reference)
    elif reference.is_dir():
        return _for_each(clouds, sweep)
    else:
        sweep(reference.stem, reference)
    return False


def _for_each(clouds: Clouds, run: Callable[[str, Path], None]) -> bool:
    """In a folder, a bad file is reported and the rest go on. Returns whether there was one."""
    failed = False
    for name, path in clouds.items():
        try:
            run(name, folders.regular_file(path))
        except (InputError, StreamError, WeightsError, OptionError) as error:
            cause = str(error)
            messages.error(cause if cause.startswith(str(path)) else f"{path}: {cause}")
            failed = True
    return failed
