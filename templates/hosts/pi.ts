// /loopx for Pi. The loop itself is in loopx-loop.mjs.
import { resolve } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { ACTIVATE, bindingFile, CONTINUE, Loop, packet } from "./loopx-loop.mjs";

const START_MS = 10_000; // a turn that has not begun by then never will

export default function (pi: ExtensionAPI) {
  let loop: Loop;
  let failed = false;
  let counted = 0; // how many of the session's entries the loop has been told of
  let headless: { timer: NodeJS.Timeout; done: () => void } | undefined;

  /** Headless, Pi exits when a command returns, so a command that starts turns waits for the last. */
  function lastTurn() {
    return new Promise<void>((done) => (headless = { done, timer: setTimeout(done, START_MS) }));
  }

  function notify(ctx: ExtensionContext, text: string, kind: "info" | "error" = "info") {
    if (ctx.hasUI) ctx.ui.notify(text, kind);
    else console.error(text);
  }

  /** Entries hold all that Pi counts: answers, summaries, and what tools report of their own requests. */
  function count(ctx: ExtensionContext) {
    const entries = ctx.sessionManager.getEntries();
    for (const entry of entries.slice(counted)) {
      const { usage, provider, model } = (entry.type === "message" ? entry.message : entry) as any;
      if (!usage) continue;
      const { input, output, cacheRead, cacheWrite } = usage;
      loop.used({
        time: Date.parse(entry.timestamp),
        model: model ? `${provider}/${model}` : `${ctx.model?.provider}/${ctx.model?.id}`,
        tokens: { input, output, cacheRead, cacheWrite },
        cost: usage.cost?.total,
      });
    }
    counted = entries.length;
  }

  pi.on("session_start", (_event, ctx) => {
    const folder = resolve(ctx.cwd, process.env.LOOPX_PI_STATE_DIR || ".loopx/pi");
    const sessions = ctx.sessionManager;
    counted = sessions.getEntries().length;
    loop?.dispose();
    loop = new Loop({
      surface: "pi",
      cwd: ctx.cwd,
      file: sessions.getSessionFile() && bindingFile(folder, sessions.getSessionId()),
      idle: () => ctx.isIdle() && !ctx.hasPendingMessages(),
      send: (text: string) => pi.sendUserMessage(text, { deliverAs: "followUp" }),
      notify: (text: string) => notify(ctx, text),
    });
  });

  pi.on("session_shutdown", async (_event, ctx) => {
    if (!loop) return;
    loop.dispose();
    count(ctx);
    await loop.flush();
  });

  pi.on("tool_execution_start", (_event, ctx) => count(ctx));
  pi.on("turn_end", (_event, ctx) => count(ctx));

  pi.on("input", (event, ctx) => {
    // A prompt typed during a probe runs before ours, which is then out of date.
    if (event.source === "extension") {
      return event.text.startsWith(CONTINUE) && !loop.sent ? { action: "handled" } : undefined;
    }
    count(ctx);
    loop.takeOver();
    const text = event.text.replace(/^\/loop-global-/, "/loopx-global-");
    if (text !== event.text) return { action: "transform", text };
  });

  pi.on("agent_start", () => clearTimeout(headless?.timer));

  // agent_settled does not say whether the model failed.
  pi.on("agent_end", (event) => {
    failed = event.messages.findLast((message) => message.role === "assistant")?.stopReason === "error";
  });

  pi.on("agent_settled", async (event, ctx) => {
    count(ctx);
    if (event.aborted || failed) loop.pause(event.aborted ? "the turn was interrupted." : "the model failed.");
    await loop.settled();
    if (!loop.sent) headless?.done();
  });

  pi.registerCommand("loopx", {
    description: "Start a LoopX goal (/loopx TEXT), go on with one (/loopx resume), or list the commands",
    async handler(args, ctx) {
      const text = args.trim();
      try {
        if (text === "resume") {
          await loop.activate();
          await loop.settled();
          if (loop.sent && !ctx.hasUI) await lastTurn();
        } else if (!text) {
          notify(ctx, await packet("pi", text, ctx.cwd));
        } else if (ctx.hasUI) {
          ctx.ui.setEditorText(await packet("pi", text, ctx.cwd));
          notify(ctx, "The steps are in the editor. Press Enter to start.");
        } else {
          pi.sendUserMessage(await packet("pi", text, ctx.cwd));
          await lastTurn();
        }
      } catch (error) {
        notify(ctx, `LoopX: ${(error as Error).message}`, "error");
      }
    },
  });

  pi.registerTool({
    name: "loopx_goal_activate",
    label: "LoopX",
    description: ACTIVATE,
    parameters: Type.Object({
      goalId: Type.String({ description: "The goal's id" }),
      objective: Type.String({ description: "The goal, in the user's words" }),
      agentId: Type.Optional(Type.String({ description: "The registered agent that this session is" })),
      project: Type.Optional(Type.String({ description: "The repository, if it is not the working folder" })),
      availableCapabilities: Type.Optional(Type.Array(Type.String(), { description: "What this host offers" })),
    }),
    async execute(_id, params) {
      return { content: [{ type: "text", text: await loop.activate(params) }], details: {} };
    },
  });
}
