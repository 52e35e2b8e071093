// Language and theme, and numbers and times as people say them.

import { redraw } from "state.js";
import { forBrowser } from "storage.js";

const zh = JSON.parse(document.getElementById("chinese").textContent);

export const preferences = {
  language: forBrowser.get("language") ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en"),
  theme: forBrowser.get("theme") ?? "auto",
};

export function prefer(name, value) {
  preferences[name] = value;
  forBrowser.set(name, value);
  redraw();
}

/** Translate an English phrase, and fill its {0}, {1}... */
export function t(phrase, ...values) {
  const said = preferences.language !== "en" && Object.hasOwn(zh, phrase) ? zh[phrase] : phrase;
  return values.length ? said.replace(/\{(\d)\}/g, (_, at) => (typeof values[at] === "number" ? number(values[at]) : values[at])) : said;
}

const PLACEHOLDER = /\{(\d)(!?)\}/g;
const SUBJECT = /^\{(\d)\}(?= )/; // it holds no colon, or it would swallow the sentence that quotes it
const LONGEST_MATCHED = 4000;
const literal = (phrase) => phrase.replace(PLACEHOLDER, "");
let patterns;

/** Phrases with placeholders as expressions, the most particular first. One with few words would match anything. */
function listPatterns() {
  const phrases = Object.keys(zh).filter((phrase) => literal(phrase) !== phrase && literal(phrase).length >= 4 && !/^\{\d\} \w+( \{\d\})?$/.test(phrase));
  const source = (phrase) => phrase.replace(/\.$/, "").replace(/[\\^$.*+?()[\]|]/g, "\\$&").replace(SUBJECT, "(?<v$1>[^:]+?)").replace(PLACEHOLDER, "(?<v$1>.+?)");
  return phrases.sort((a, b) => literal(b).length - literal(a).length).map((phrase) => [new RegExp(`^${source(phrase)}\\.?$`, "is"), zh[phrase]]);
}

/** Translate a sentence that arrives filled in, by the phrase that it fits. What fills a {0!} is translated in turn. */
export function translated(text) {
  if (preferences.language === "en" || text.length > LONGEST_MATCHED) return text;
  const bare = text.replace(/\.$/, "");
  const known = [text, bare, sentence(bare.replaceAll("_", " ")), bare.charAt(0).toLowerCase() + bare.slice(1)].find((phrase) => Object.hasOwn(zh, phrase));
  if (known) return zh[known];
  for (const [pattern, said] of (patterns ??= listPatterns())) {
    const values = pattern.exec(text)?.groups;
    if (values) return said.replace(PLACEHOLDER, (_, at, nested) => (nested ? translated(values[`v${at}`]) : values[`v${at}`]));
  }
  return text;
}

/** A name from the state, such as `operator_gate_approved`, as words. */
export const term = (name) => t(sentence(name.replace(/[_-]/g, " ")));
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const formats = new Map();

/** Making a format costs far more than using one. */
function format(Kind, options) {
  const key = JSON.stringify([Kind.name, preferences.language, options]);
  return formats.get(key) ?? formats.set(key, new Kind(preferences.language, options)).get(key);
}

export const number = (value) => format(Intl.NumberFormat).format(value);
export const dollars = (value) => `$${value.toFixed(2).replace(".00", "")}`;

export function clock(time, parts = { dateStyle: "medium", timeStyle: "medium" }) {
  const date = new Date(time);
  return isNaN(date) ? String(time) : format(Intl.DateTimeFormat, parts).format(date);
}

const UNITS = { year: 31_536_000, month: 2_592_000, day: 86_400, hour: 3600, minute: 60 };

export function ago(time, now) {
  const seconds = (new Date(time) - now) / 1000;
  const unit = Object.keys(UNITS).find((each) => Math.abs(seconds) >= UNITS[each]);
  const relative = format(Intl.RelativeTimeFormat, { style: "narrow", numeric: unit ? "always" : "auto" });
  return unit ? relative.format(Math.round(seconds / UNITS[unit]), unit) : relative.format(0, "second");
}
