"""The command line. A user's error is printed as one line, without a traceback."""

import logging
import sys

import typer

from surg_perception.cli import (
    adapt,
    benchmark,
    doctor,
    extracting,
    hand_eye,
    live,
    models,
    replaying,
    stills,
)
from surg_perception.errors import UserError, one_line

app = typer.Typer(
    help="Gauze, instruments and smoke from an endoscope. Not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(live.demo)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(live.run)
app.command()(stills.predict)
app.command()(replaying.replay)
app.command()(replaying.compare)
app.command()(stills.phantom_bag)
app.command()(adapt.adapt)
app.command()(models.train)
app.command()(models.outline)
app.command()(models.teach)
app.command()(models.correct)
app.command()(models.evaluate)
app.command()(extracting.extract)
app.command("compile")(models.compile_engine)
app.command()(benchmark.benchmark)
app.command()(hand_eye.hand_eye)
app.command()(doctor.doctor)
app.command()(live.check_bridge)


def main() -> None:
    logger = logging.getLogger("surg_perception")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="surg-perception")
    except (UserError, OSError) as error:
        print(f"error: {one_line(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        sys.exit(2)
