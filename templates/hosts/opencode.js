// /goal for OpenCode. The loop itself is in loopx-loop.mjs. Export only functions, or OpenCode drops the file.
import { join } from "node:path";
import { ACTIVATE, bindingFile, Loop, packet } from "./loopx-loop.mjs";

export async function LoopxGoal({ client, directory, worktree }) {
  const loops = new Map();
  const busy = new Set();
  const resuming = new Set();
  const speakers = new Map(); // the agent and model that the user chose, which our prompts must not change
  const parents = new Map(); // of the sessions that the task tool starts
  let disposed = false;

  function loopOf(id) {
    if (!loops.has(id)) {
      const loop = new Loop({
        surface: "opencode",
        cwd: directory,
        file: bindingFile(join(worktree, ".loopx", "opencode"), id),
        idle: () => !busy.has(id),
        send: (text) =>
          client.session.promptAsync({
            path: { id },
            body: { ...speakers.get(id), parts: [{ type: "text", text, synthetic: true }] },
            throwOnError: true,
          }),
        notify: (message) => client.tui.showToast({ body: { message, variant: "info" } }).catch(() => {}),
      });
      if (disposed) loop.dispose();
      loops.set(id, loop);
    }
    return loops.get(id);
  }

  /** A message is told of several times. Its id is the key, so it is booked once. */
  function count({ id, sessionID, role, providerID, modelID, tokens, cost, time }) {
    if (role !== "assistant" || !tokens || !(time.completed || tokens.output)) return;
    let session = sessionID;
    while (parents.has(session)) session = parents.get(session);
    const { input, output, reasoning, cache } = tokens;
    const loop = loopOf(session);
    loop.used({
      key: id,
      time: time.created,
      model: `${providerID}/${modelID}`,
      tokens: { input, output: output + reasoning, cacheRead: cache.read, cacheWrite: cache.write },
      cost,
    });
    // An interrupted message, or a task in the background, can end after its turn.
    if (!busy.has(session)) return loop.flush();
  }

  // An OpenCode command always starts a turn, so even a plain answer goes through the model.
  async function answer(id, text) {
    try {
      if (!text) return `Show the user this, and do nothing else:\n\n${await packet("opencode", text, directory)}`;
      if (text !== "resume") return await packet("opencode", text, directory);
      const briefing = await loopOf(id).activate();
      resuming.add(id);
      return briefing;
    } catch (error) {
      return `Tell the user that LoopX said this, and do nothing else: ${JSON.stringify(error.message)}`;
    }
  }

  return {
    tool: {
      loopx_goal_activate: {
        description: ACTIVATE,
        args: {
          goalId: { type: "string", description: "The goal's id" },
          objective: { type: "string", description: "The goal, in the user's words" },
          agentId: { type: "string", description: "The registered agent that this session is, or empty" },
        },
        execute: ({ goalId, objective, agentId }, { sessionID }) =>
          loopOf(sessionID).activate({ goalId, objective, agentId }),
      },
    },

    // The user's words come in here, and not through the command's file, where OpenCode would run any !`command`.
    async "command.execute.before"({ command, sessionID, arguments: typed }, { parts }) {
      const part = parts.find((each) => each.text?.includes("LOOPX_ARGUMENTS"));
      if (!part) return;
      const starts = command === "goal" || command === "loopx";
      part.text = starts ? await answer(sessionID, typed.trim()) : part.text.replace("LOOPX_ARGUMENTS", () => typed);
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      if (parts.every((part) => part.synthetic)) return;
      speakers.set(sessionID, { agent: message.agent, model: message.model });
      if (!resuming.delete(sessionID)) loopOf(sessionID).takeOver();
    },

    async event({ event: { type, properties } }) {
      const id = properties?.sessionID ?? properties?.info?.id;
      if (type.startsWith("session.") && properties.info?.parentID) parents.set(id, properties.info.parentID);
      if (type === "message.updated") await count(properties.info);
      if (type === "session.status" && properties.status.type !== "idle") busy.add(id);
      if (type === "session.error") loops.get(id)?.pause("the turn failed or was interrupted.");
      if (type === "session.deleted") loops.get(id)?.dispose();
      // One turn can end with two idle events.
      if (type === "session.idle" && busy.delete(id)) await loops.get(id)?.settled();
    },

    async dispose() {
      disposed = true;
      for (const loop of loops.values()) loop.dispose();
      await Promise.all([...loops.values()].map((loop) => loop.flush()));
    },
  };
}
