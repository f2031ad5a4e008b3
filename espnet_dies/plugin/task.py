"""ESPnet's ASR task, with Eq. 11 as its training loss. Its checkpoints are a stock model's."""

import argparse
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from espnet2.asr.espnet_model import ESPnetASRModel
from espnet2.tasks.asr import ASRTask
from espnet2.torch_utils.device_funcs import force_gatherable
from espnet2.utils.nested_dict_action import NestedDictAction
from espnet2.utils.types import str_or_none
from torch import Tensor

from espnet_dies.asr.frontend import with_frontend
from espnet_dies.asr.model import (
    SILENCER,
    Model,
    evaluating,
    load_stock,
    read_config,
    use_fast_modules,
)
from espnet_dies.asr.pretrained import import_model
from espnet_dies.asr.teacher import outputs, shares_tokens, with_ctc
from espnet_dies.asr.teaching import TeacherStudent, output_size, watching
from espnet_dies.errors import UserError
from espnet_dies.files import Tree
from espnet_dies.inputs import describe_input
from espnet_dies.search.job import WEIGHTS
from espnet_dies.settings import Teaching
from espnet_dies.validation import validate

PROJECTION = "hint_projection"


@dataclass
class _Classroom:
    """Not a module, so that nothing here is trained or saved."""

    teacher: Model
    heads: bool
    losses: TeacherStudent
    is_resumed: bool = False


class TaughtModel(ESPnetASRModel):
    """Validation keeps the base loss, so a teacher has no say in which epoch is best."""

    classroom: _Classroom

    def forward(
        self,
        speech: Tensor,
        speech_lengths: Tensor,
        text: Tensor,
        text_lengths: Tensor,
        **more: Any,
    ) -> Any:
        room, batch = self.classroom, (speech, speech_lengths, text, text_lengths)
        if not self.training:
            return super().forward(*batch, **more)
        lesson = outputs(room.teacher.to(speech.device), *batch, heads=room.heads)
        lesson = with_ctc(lesson, room.teacher) if room.heads else lesson
        if room.is_resumed:  # Checkpoints leave the projection out, so it is found again.
            with evaluating(self):
                room.losses.fit_projection(speech.clone(), speech_lengths, lesson)
            room.is_resumed = False
        with watching(self) as seen:
            base, stats, weight = super().forward(*batch, **more)
        loss, stats = room.losses.mix(base, stats, seen, lesson, text_lengths)
        return force_gatherable((loss, stats, weight), loss.device)

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        state = super().state_dict(*arguments, **options)
        for name in [name for name in state if PROJECTION in name]:
            del state[name]
        return state

    def load_state_dict(self, state_dict: Any, *arguments: Any, **options: Any) -> Any:
        self.classroom.is_resumed = True
        own = {name: tensor for name, tensor in self.named_parameters() if PROJECTION in name}
        return super().load_state_dict(own | state_dict, *arguments, **options)


def _load_teacher(name: str) -> tuple[Model, Tree]:
    with tempfile.TemporaryDirectory() as scratch:
        import_model(name, folder := Path(scratch))
        config = read_config(folder)
        model = load_stock(config, folder / WEIGHTS)
    with_frontend(model, config)
    return model.requires_grad_(False), config


class TaughtASRTask(ASRTask):
    @classmethod
    def add_task_arguments(cls, parser: argparse.ArgumentParser) -> None:
        super().add_task_arguments(parser)
        group = parser.add_argument_group(description="Teacher-student learning")
        group.add_argument(
            "--teacher",
            type=str_or_none,
            help="An experiment folder, a packed model or an espnet_model_zoo name",
        )
        group.add_argument(
            "--teaching_conf",
            action=NestedDictAction,
            default={},
            help="mu, lam, temperature, soften and ctc, as in a search config's 'teaching'",
        )

    @classmethod
    def main_worker(cls, args: argparse.Namespace) -> None:
        logging.getLogger().removeHandler(SILENCER)  # Stock sets up no log if there is a handler.
        super().main_worker(args)

    @classmethod
    def build_model(cls, args: argparse.Namespace) -> Model:
        model = super().build_model(args)
        settings = validate(Teaching, args.teaching_conf, "--teaching_conf")
        if settings.input != "clean":
            raise UserError("--teaching_conf: input: this teacher hears the audio; remove the key")
        if args.teacher is None and args.teaching_conf:
            raise UserError("--teaching_conf: there is no teacher; add --teacher MODEL")
        if args.teacher is None or args.collect_stats:
            return model
        if type(model) is not ESPnetASRModel or model.use_transducer_decoder:
            raise UserError("--teacher: only hybrid CTC/attention models are taught; remove it")
        teacher, config = _load_teacher(args.teacher)
        if (theirs := describe_input(config)) != (ours := describe_input(vars(args))):
            raise UserError(f"{args.teacher}: takes {theirs}; give a teacher that takes {ours}")
        heads = shares_tokens(config, vars(args))
        if not heads and not settings.lam:
            raise UserError(
                f"{args.teacher}: has other tokens than the student, so it gives only the encoder "
                "hint; set lam above 0 in --teaching_conf"
            )
        if not args.ngpu:
            use_fast_modules(model)
            use_fast_modules(teacher)
        is_hinted = settings.mu and settings.lam
        losses = TeacherStudent(model, output_size(teacher) if is_hinted else None, settings)
        model.__class__ = TaughtModel
        model.classroom = _Classroom(teacher, heads and settings.lam < 1, losses)
        setattr(model, PROJECTION, losses.projection)
        return model
