"""--state, against the same model with its tensors passed by hand."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hone as package
from decoder_nets import CAPACITY, GROUPS, SIZE, SPELLINGS, STATE, WORDS, decoder
from nets import Net, assert_close, f32, i64


@pytest.fixture(scope="module", params=SPELLINGS)
def models(request, module_hone):
    """With state, and without."""
    name = request.param
    path = decoder(name).save(module_hone.folder, f"{name}.onnx")
    module_hone("compile", path, "-o", f"{name}.so", "--state", STATE)
    module_hone("compile", path, "-o", f"{name}_by_hand.so")
    return [package.load(module_hone.folder / f"{name}{end}.so") for end in ("", "_by_hand")]


class Conversation:
    """Gives each step to both models, and compares them."""

    def __init__(self, models, batch=2, seed=0):
        self.context, self.by_hand = models[0].context(), models[1]
        self.random = np.random.default_rng(seed)
        self.start(batch)

    def start(self, batch):
        length = max(self.context.model.states[0].shape[2], 0)
        self.past = dict.fromkeys(
            ["past.key", "past.value"], np.zeros((batch, GROUPS, length, SIZE), "f")
        )
        self.mask = np.ones((batch, 0), np.int64)

    def feed(self, tokens, padding=0):
        new = np.ones((len(self.mask), tokens), np.int64)
        new[0, tokens - padding :] = 0
        feed = {"ids": self.random.integers(0, WORDS, new.shape), "pick": i64(3)}
        feed["mask"] = np.hstack([self.mask, new])
        return {port.name: feed[port.name] for port in self.context.model.inputs}

    def step(self, tokens, padding=0):
        feed = self.feed(tokens, padding)
        expected = self.by_hand.run(feed | self.past)
        assert_close(
            [*self.context.run(feed).values()], [expected["logits"], expected["picked"]], 1e-5
        )
        self.past = {name: expected[name.replace("past", "present")] for name in self.past}
        self.mask = feed.get("mask", self.mask)
        self.assert_same_state()

    def assert_same_state(self):
        assert_close([*self.context.get_state().values()], [*self.past.values()], 1e-5)


def is_bounded(models):
    return models[0].states[0].shape[2] == CAPACITY


def test_neither_side_of_a_state_is_a_port(models):
    assert [port.name for port in models[0].outputs] == ["logits", "picked"]
    assert not any(port.name.startswith("past") for port in models[0].inputs)
    assert [state.name for state in models[0].states] == ["past.key", "past.value"]


def test_it_grows_and_resets(models):
    talk = Conversation(models, batch=5)
    assert talk.context.get_state() == {}
    # Far enough that the memory moves.
    for tokens in (7, 1, 1, 3, 1) if is_bounded(models) else (7, 1, 1, 190, 1, 150, 1):
        talk.step(tokens)
    talk.context.reset()
    talk.start(batch=1)
    for tokens in (2, 1, 4):
        talk.step(tokens)


def test_a_refused_run_changes_nothing(models):
    talk = Conversation(models)
    with pytest.raises(ValueError, match="index"):
        talk.context.run(talk.feed(9) | {"pick": i64(WORDS)})
    assert talk.context.get_state() == {}
    talk.step(6)
    stale = {"mask": np.tile(i64([1, 0, 0]), (2, 3))} if "mask" in talk.feed(1) else {}
    for wrong in ({"pick": i64(WORDS)}, {"ids": i64([[0, 1, WORDS]] * 2)}):
        with pytest.raises(ValueError, match="index"):
            talk.context.run(talk.feed(3) | stale | wrong)
        talk.assert_same_state()
    other = {name: x[:1] if x.ndim else x for name, x in talk.feed(1).items()}
    with pytest.raises(ValueError, match=r'the state "past\.key" has size 2 on axis 0.*reset'):
        talk.context.run(other)
    talk.step(1)


def test_padded_sequences_keep_their_own_lengths(models):
    talk = Conversation(models)
    talk.step(6, padding=0 if is_bounded(models) else 4)
    talk.step(1, padding=1)
    for _ in range(3):
        talk.step(1)


def test_a_forked_context_goes_its_own_way(models):
    talk, other = Conversation(models), Conversation(models, seed=1)
    talk.step(5)
    other.context, other.past, other.mask = talk.context.fork(), talk.past, talk.mask
    for each in (other, talk, other):
        each.step(2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_goes_its_own_way(models):
    talk = Conversation(models)
    talk.step(5)
    if (child := os.fork()) == 0:
        status = 1
        try:
            talk.step(4)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    talk.assert_same_state()
    talk.step(1)


def test_conversations_run_at_once(models):
    def converse(seed):
        talk = Conversation(models, batch=1 + seed % 2, seed=seed)
        for tokens in (3, *[1] * 20):
            talk.step(tokens)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(converse, range(4)))
    with pytest.raises(TypeError, match=r"model\.context\(\)"):
        models[0].run(Conversation(models).feed(1))


def test_a_step_copies_no_cache(models, module_hone, request):
    name = request.node.callspec.params["models"]
    if name == "window":
        pytest.skip("it is replaced whole")

    dims = ["batch=1", "tokens=1", "total=30" if is_bounded(models) else "past=300"]
    report = module_hone.json("bench", f"{name}.so", *(f"--dim={dim}" for dim in dims), "--runs=1")
    for row in report["subgraphs"]:
        assert not row["label"].startswith("scatter")
        # A copy would be a map over rows of the cache.
        assert not re.match(rf"map .*~\d\d+x{SIZE}\b", row["label"])


@pytest.mark.parametrize("spelling", ["Concat", "GroupQueryAttention"])
def test_the_tools_take_it(spelling, hone):
    path = decoder(spelling).save(hone.folder)
    assert hone.json("inspect", path, "--brief")["suggested_state"] == [STATE]
    assert f"--state '{STATE}'" in hone("inspect", path, "--brief").stdout
    hone("tune", path, "-o", "net.so", "--state", STATE, "--trials", 4, "--precision", "fp16")
    assert re.search(r"state +past\.key", hone("inspect", "net.so").stdout)
    dims = ["--dim=past=0..90", "--dim=tokens=1..9"]
    hone("compile", path, "-o", "net.so", "--state", STATE, *dims)
    assert hone.json("verify", "net.so", path)["matches"]


def recurrent():
    """As Silero's: a state of a fixed size for each stream."""
    net = Net()
    state = net.input(2, 1, 6, name="state", declared=[2, None, 6])
    x = net.op("Unsqueeze", net.input(1, 4, name="x", declared=[None, 4]), i64([0]))
    h, c = net.op("Split", state, out=2)
    _, h, c = net.op(
        "LSTM", x, net.normal(1, 24, 4), net.normal(1, 24, 6), "", "", h, c, hidden_size=6, out=3
    )
    return net.outputs(net.op("Relu", h, out="y"), net.op("Concat", h, c, axis=0, out="stateN"))


@pytest.mark.usefixtures("python_environment")
def test_a_recurrent_state_starts_as_zeros(hone):
    net = recurrent()
    path = net.save(hone.folder)
    assert hone.json("inspect", path, "--brief")["suggested_state"] == ["state=stateN"]
    stream = package.compile(path, state={"state": "stateN"}).context()
    for batch in (3, 1):
        net.feed["state"] = np.zeros((2, batch, 6), "f")
        for _ in range(40):
            net.feed["x"] = net.normal(batch, 4)
            y, net.feed["state"] = net.expected()
            assert_close([stream(net.feed["x"])], [y])
        with pytest.raises(ValueError, match="must have shape"):
            stream.set_state({"state": np.zeros((3, 1, 6), "f")})
        assert_close([stream.get_state()["state"]], [net.feed["state"]])
        stream.reset()


PROGRAM = r"""
#include <stdio.h>
#include "net.h"
int main(void) {
  const HoneModel* model = net_model();
  HoneContext* context;
  float x = 1, sum;
  const void* inputs[] = {&x};
  void* outputs[] = {&sum};
  model->create(NULL, &context);
  for (int step = 0; step < 6; ++step, ++x) {
    if (step == 4) model->reset_state(context);
    const int code = model->run(context, inputs, outputs);
    printf("%g\n", code == HONE_OK ? sum : -(float)code);
  }
  model->destroy(context);
}
"""


def test_c_needs_no_shapes_for_a_state_that_grows_and_reports_its_end(hone):
    net = Net()
    past = net.input(1, name="past", declared=["n"])
    present = net.op("Concat", past, net.input(value=f32([0])), axis=0, out="present")
    net.outputs(net.op("ReduceSum", present), present)
    hone("compile", net.save(hone.folder), "-o", "net.so", "--state=past=present", "--dim=n=0..2")
    (hone.folder / "main.c").write_text(PROGRAM)
    build = "cc main.c -L. -l:net.so -Wl,-rpath,. -o main && ./main"
    assert (
        subprocess.check_output(build, shell=True, cwd=hone.folder).split()
        == b"1 3 6 -2 5 11".split()
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state", "past.key"], "names no input together with an output"),
        (["--state", "past.*=future.*"], "names no input together with an output"),
        (["--state", "past.key=logits"], 'the output "logits"'),
        (["--state", STATE, "--state", "past.key=present.value"], "two different outputs"),
        (["--state", STATE, "--dim", "past=1..9"], "must be able to start at 0"),
        (["--state", STATE, "--dim", "past=0"], "is always empty"),
        (["--state", STATE, "--target", "cuda:sm_80"], "only for CPUs"),
    ],
)
def test_bad_flags_are_named(flags, message, hone):
    path = decoder("Concat").save(hone.folder)
    result = hone("compile", path, "-o", "net.so", *flags, status=None)
    assert result.returncode != 0
    assert message in result.stderr
