// Spend against the quota, and work done, over time.

import { read } from "api.js";
import { h } from "dom.js";
import { cost } from "money.js";
import { register } from "registry.js";
import { thisGoal } from "state.js";
import { clock, dollars, number, t } from "words.js";

const DAY = 86_400_000;

register({ name: "trends", title: () => t("Trends"), scope: "goal", order: 70, saved: true, draw: plotsView });

function plotsView() {
  const { total, quota, spend, work } = read("dashboard trends", thisGoal());
  const paid = quota.allowed_usd != null || spend.some((point) => point.usd);
  const estimated = quota.estimated_usd > 0 && t("{0} of it estimated", dollars(quota.estimated_usd));
  const plots = h("div.grid.wide",
    plot(t("Todos done"), work, "done", number, null, "good"),
    paid && plot(t("Cost in {0}", quota.window), spend, "usd", dollars, quota.allowed_usd, "accent", estimated),
    plot(t("Slots in {0}", quota.window), spend, "slots", number, quota.allowed_slots, "accent"));
  return [h("p", h("strong", t("All that the goal has cost: {0}", cost(total.spent_usd, total.estimated_usd)))), plots];
}

/** A step chart. The drawing stretches to its box, so the labels are HTML beside it. */
function plot(title, points, measure, say, allowed, tone, note) {
  const values = points.map((point) => point[measure]);
  const peak = Math.max(...values);
  // A quota far above the spend would flatten the line; the caption still gives it.
  const ruled = allowed != null && allowed <= Math.max(peak * 10, 10);
  const top = roundUp(Math.max(peak, ruled ? allowed : 0));
  const y = (value) => 100 - (100 * value) / top;
  const steps = `M0 ${y(values[0])}${values.map((value, at) => `H${(100 * at) / values.length}V${y(value)}`).join("")}H100`;
  const span = new Date(points.at(-1).time) - new Date(points[0].time);
  const style = span > 3 * DAY ? { dateStyle: "medium" } : span > DAY / 2 ? { weekday: "short", hour: "numeric", minute: "2-digit" } : { timeStyle: span > 600_000 ? "short" : "medium" };
  const ticks = [0, points.length >> 1, points.length - 1].map((at) => h("span", clock(points[at].time, style)));
  const described = t("From {0} to {1}, at most {2}", say(values[0]), say(values.at(-1)), say(peak));
  return h("figure.card.plot", { class: tone },
    h("figcaption", h("h2", title), h("p", h("span.figure", say(values.at(-1))), allowed != null && h("span.muted", ` / ${say(allowed)}`), note && h("span.muted", ` · ${note}`))),
    h("div.y", [top, top / 2, 0].map((value) => h("span", say(value)))),
    h("div.canvas",
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": described },
        [0, 50, 100].map((at) => h("path.rule", { d: `M0 ${at}H100` })),
        h("path.area", { d: `${steps}V100H0z` }), h("path.line", { d: steps })),
      ruled && h("span.quota", { style: { top: `${y(allowed)}%` } }, t("Quota")),
      h("div.probes", points.map((point) => h("i", { title: `${clock(point.time)}: ${say(point[measure])}` })))),
    h("div.x", ticks));
}

/** The next number whose half is also a round one. */
function roundUp(value) {
  const power = 10 ** (Math.ceil(Math.log10(value === 1 || !value ? 2 : value)) - 1);
  return [2, 4, 6, 8, 10].map((factor) => factor * power).find((each) => each >= value);
}
