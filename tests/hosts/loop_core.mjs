// The loop core with a mock clock and a scripted loopx. test_loop_core.py runs this.
import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Loop } from "../../templates/hosts/loop.mjs";

const realTimeout = setTimeout;
const YES = { ok: true, should_run: true, scheduler_hint: { reset_token: "t" }, quota: { spent_slots: 0 } };
const WAIT = { ok: true, should_run: false, state: "waiting", reason: "r", scheduler_hint: { interval_seconds: 600 } };

async function bound(t, answer, wanted = {}) {
  const folder = mkdtempSync("loop-");
  const [program, said, calls] = ["loopx", "said", "calls"].map((name) => join(process.cwd(), folder, name));
  writeFileSync(program, `#!/bin/sh\necho "$*" >> ${calls}\ncat ${said}\n`, { mode: 0o755 });
  process.env.LOOPX_BIN = program;
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const world = {
    sent: [],
    notices: [],
    answer: (value) => writeFileSync(said, typeof value === "string" ? value : JSON.stringify(value)),
    probes: () => readFileSync(calls, "utf8").split("\n").filter((line) => line.startsWith("quota")),
    async pass(seconds) {
      t.mock.timers.tick(seconds * 1000);
      await new Promise((done) => realTimeout(done, 300));
    },
  };
  world.loop = new Loop({
    surface: "pi",
    cwd: process.cwd(),
    idle: () => true,
    send: (text) => world.sent.push(text),
    notify: (text) => world.notices.push(text),
  });
  world.answer(answer);
  await world.loop.activate({ goalId: "g", agentId: "a", ...wanted });
  await world.loop.settled();
  return world;
}

test("it asks as the generic profile, with the host's capabilities", async (t) => {
  const world = await bound(t, YES, { availableCapabilities: ["network", "gpu"] });
  const flags = "--goal-id g --agent-id a --available-capability network --available-capability gpu";
  assert.deepEqual(world.probes(), [`quota should-run --runtime-profile generic_cli ${flags} --format json`]);
});

test("it waits as long as loopx says, and says so once", async (t) => {
  const world = await bound(t, WAIT);
  await world.pass(599);
  assert.equal(world.probes().length, 1);
  await world.pass(1);
  assert.deepEqual([world.probes().length, world.notices.length, world.sent.length], [2, 1, 0]);
  world.answer(YES);
  await world.pass(600);
  assert.equal(world.sent.length, 1);
});

for (const answer of ["", "not JSON", { ok: true }, { ok: true, should_run: "true" }]) {
  test(`the answer ${JSON.stringify(answer)} starts no turn, and is retried three times`, async (t) => {
    const world = await bound(t, answer);
    for (let hour = 0; hour < 4; hour++) await world.pass(3600);
    assert.deepEqual([world.probes().length, world.sent], [4, []]);
    assert.match(world.notices.at(-1), /paused: should-run failed/);
  });
}

for (const end of ["dispose", "pause"]) {
  test(`after ${end}, a timer does nothing`, async (t) => {
    const world = await bound(t, WAIT);
    world.answer(YES);
    world.loop[end]();
    await world.pass(3600);
    await world.loop.settled();
    assert.deepEqual([world.probes().length, world.sent], [1, []]);
  });
}

test("turns that record nothing do not go on for ever", async (t) => {
  const world = await bound(t, YES);
  for (let turn = 0; turn < 9; turn++) await world.loop.settled();
  assert.equal(world.sent.length, 3);
  assert.match(world.notices.at(-1), /no progress/);
});

test("two signals for one turn start one turn", async (t) => {
  const world = await bound(t, WAIT);
  world.answer(YES);
  await Promise.all([world.loop.settled(), world.loop.settled()]);
  assert.equal(world.sent.length, 1);
});

test("a prompt names the goal and the todo in 2 KB", async (t) => {
  const long = "测😀\n".repeat(2000);
  const decision = { ...YES, selected_todo: { todo_id: "t1", title: long }, gate_answers: [{ question: long, decision: "approve", answer: long }] };
  const [prompt] = (await bound(t, decision, { objective: long })).sent;
  assert.match(prompt, /goal g.*\nObjective: "测.*…"\nTodo t1: .*\nGate question: "测.*\nGate answer /);
  assert.ok(Buffer.byteLength(prompt) <= 2048);
});

test("a refusal binds nothing", async (t) => {
  const refusal = { ok: false, error: { message: "There is no goal g.", hint: "See the list." } };
  await assert.rejects(bound(t, refusal), /no goal g. See the list/);
});
