import copy
import math

import pytest
import torch
from support import tiny_config

from espnet_dies.asr.model import accelerate, build_stock
from espnet_dies.asr.teacher import outputs
from espnet_dies.asr.teaching import Lesson, TeacherStudent, align, hint_loss, soft_loss
from espnet_dies.settings import Teaching


def batch():
    speech = torch.randn(2, 40, 12, generator=torch.Generator().manual_seed(0))
    text = torch.tensor([[2, 3, 4], [5, 6, -1]])
    return speech, torch.tensor([40, 27]), text, torch.tensor([3, 2])


def model(**values):
    return accelerate(build_stock(tiny_config(**values)))


def test_hint_loss_by_hand():
    hint = torch.tensor([[[1.0, 3], [2, 2]], [[0, 4], [99, 99]]])
    # Frames give (1 + 9) / 2, (4 + 4) / 2 and (0 + 16) / 2; the last is padding.
    assert hint_loss(torch.zeros(2, 2, 2), hint, torch.tensor([2, 1])) == (5 + 4 + 8) / 2


@pytest.mark.parametrize(("soften", "student"), [("both", 3 / 4), ("teacher", 9 / 10)])
def test_soft_loss_by_hand(soften, student):
    logits = torch.tensor([[[math.log(9), 0], [50, -50]]])
    target = torch.tensor([[[0.6, 0.4], [0, 1]]])
    loss = soft_loss(logits, target, torch.tensor([1]), Teaching(temperature=2, soften=soften))
    assert loss.item() == pytest.approx(-0.6 * math.log(student) - 0.4 * math.log(1 - student))


def test_frames_are_aligned_by_time():
    ramp = torch.tensor([[0.0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 3, 9, 9, 9, 9]])[..., None]
    halved = align(ramp, torch.tensor([8, 4]), torch.tensor([4, 2]))[..., 0]
    assert halved[0].tolist() == [0, 2, 4, 6] and halved[1, :2].tolist() == [0, 2]
    doubled = align(ramp[1:], torch.tensor([4]), torch.tensor([8]))
    assert doubled.flatten().tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3]


def test_eq_11_by_hand():
    student = model(**{"model_conf.ctc_weight": 0.2})
    wrapper = TeacherStudent(student, 5, Teaching(mu=0.3, lam=0.25, temperature=4))
    for layer in (wrapper.projection, student.decoder.output):
        layer.weight.data.zero_(), layer.bias.data.zero_()
    lesson = Lesson(torch.full((2, 10, 5), 2.0), torch.tensor([10, 7]), None, torch.randn(2, 4, 13))
    loss, stats, _ = wrapper(*batch(), lesson)
    # The student's outputs are zero: each frame is 2 ** 2 off, and each token costs log 13.
    hint, tokens = 4 * (10 + 7) / 2, math.log(13) * (4 + 3) / 2
    base = 0.2 * stats["loss_ctc"].item() + 0.8 * tokens
    assert loss.item() == pytest.approx(0.3 * (0.25 * hint + 0.75 * 16 * tokens) + 0.7 * base)


def test_mu_zero_gives_stocks_loss_and_gradients():
    stock = build_stock(tiny_config(**{"model_conf.lsm_weight": 0.1}))
    wrapper = TeacherStudent(accelerate(copy.deepcopy(stock)), 9, Teaching(mu=0))
    stock.frontend = None
    expected, ours = stock(*batch())[0], wrapper(*batch(), outputs(model(), *batch()))[0]
    (expected + ours).backward()
    torch.testing.assert_close(ours, expected)
    for name, weight in stock.named_parameters():
        got = wrapper.student.get_parameter(name).grad
        torch.testing.assert_close(got, weight.grad, atol=1e-5, rtol=1e-3)


def test_the_teacher_is_noiseless_and_never_changes():
    teacher = model(**{"encoder_conf.dropout": 0.5, "encoder_conf.rnn_type": "gru"})
    before, first = copy.deepcopy(teacher.state_dict()), outputs(teacher, *batch())
    wrapper = TeacherStudent(model(**{"encoder_conf.num_layers": 1}), 9, Teaching())
    optimiser, hints = torch.optim.Adam(wrapper.parameters(), 0.01), []
    for _ in range(20):
        loss, stats, _ = wrapper(*batch(), lesson := outputs(teacher, *batch()))
        loss.backward(), optimiser.step(), optimiser.zero_grad()
        hints.append(stats["loss_enc"])
    assert hints[-1] < hints[0] / 2
    assert torch.equal(lesson.encoded, first.encoded) and torch.equal(lesson.decoder, first.decoder)
    torch.testing.assert_close(teacher.state_dict(), before, atol=0, rtol=0)
    assert all(weight.grad is None for weight in teacher.parameters())


@pytest.mark.parametrize(
    ("ctc_weight", "terms"),
    [(0.0, {"loss_dec"}), (1.0, {"loss_ts_ctc"}), (0.5, {"loss_dec", "loss_ts_ctc"})],
)
def test_a_student_learns_through_the_heads_that_it_has(ctc_weight, terms):
    lesson = Lesson(
        torch.randn(2, 10, 5), torch.tensor([10, 7]), torch.randn(2, 10, 13), torch.randn(2, 4, 13)
    )
    wrapper = TeacherStudent(model(**{"model_conf.ctc_weight": ctc_weight}), 5, Teaching(ctc=0.5))
    stats = wrapper(*batch(), lesson)[1]
    assert stats.keys() & {"loss_enc", "loss_dec", "loss_ts_ctc"} == {"loss_enc", *terms}
