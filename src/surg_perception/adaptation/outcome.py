"""What an adaptation gave, in the words that the page, the terminal and the model card share."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from surg_perception.adaptation.comparison import Comparison
from surg_perception.files import printable


@dataclass(frozen=True, eq=False)
class Outcome:
    folder: Path
    start_name: str
    workspace: str
    comparison: Comparison
    labelled_count: int  # of the frames that the written model learnt from
    carried_count: int
    learnt_held_out: bool

    @property
    def verdict(self) -> str:
        comparison = self.comparison
        if not comparison.is_better:
            return f"The adapted model is no better than {self.start_name}: keep using that one."
        gains, losses = (" and ".join(names) for names in (comparison.better, comparison.worse))
        text = f"On your rig, the adapted model is better than {self.start_name} in {gains}"
        return f"{text}, but worse in {losses}." if losses else f"{text}."

    @property
    def method(self) -> str:
        count = len(self.comparison.frames)
        text = f"Measured on {_frames(count)} that it had not trained on"
        if self.learnt_held_out:
            text += "; it learnt from those afterwards, and was not measured again"
        text += f". In all, it learnt from {_frames(self.labelled_count)}"
        if self.carried_count:
            text += f", and {self.carried_count} more that the labels were carried to"
        if self.comparison.lacks_tips:
            text += ". Tips were not measured, since those frames have none that was set"
        if self.comparison.keeps_false_gauze:
            text += ". It still finds gauze where there is none: to mend that, label real gauze too"
        return text + "."

    @property
    def launch_lines(self) -> list[str]:
        """With ROS 2, and without. Each still needs the user's camera."""
        model, bench = printable(str(self.folder.absolute())), self.workspace == "bench"
        launch = ["ros2", "launch", "surg_perception", "perception.launch.py", f"model:={model}"]
        run = ["surg-perception", "run", "--console", "--model", model]
        return [
            shlex.join(launch + bench * ["workspace:=bench"]),
            shlex.join(run + bench * ["--workspace", "bench"]),
        ]

    def summary(self) -> str:
        rows = [
            f"    {metric.name}: {metric.before:.3f} before, {metric.after:.3f} after"
            for metric in self.comparison.metrics
        ]
        return "\n".join([self.verdict, "", *rows, "", self.method])

    def report(self) -> str:
        """For the terminal."""
        lines = [self.summary(), printable(f"wrote {self.folder}")]
        if self.comparison.is_better:
            lines[-1] += "; launch it with either of these, and your camera's arguments:"
            lines += [f"    {line}" for line in self.launch_lines]
        return "\n".join(lines)


def _frames(count: int) -> str:
    return f"{count} labelled frame" + "s" * (count != 1)
