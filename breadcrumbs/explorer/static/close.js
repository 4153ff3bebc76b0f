// A close: its state, signatures, tests and drift, what has changed since, and its evidence.

import { downloadButton, orWarning } from "./answers.js";
import { ask } from "./api.js";
import { counted, fill, grid, h, instant, number, tableLink, tagLink, warning } from "./dom.js";

const listed = (title, lines) => lines.length > 0 && warning(h("b", {}, title), h("ul", {}, lines.map((line) => h("li", {}, line))));
const facts = (values) => h("dl", {}, Object.entries(values).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]));
const signed = ({ who, why, recorded_at }) => `${who}, at ${instant(recorded_at)} UTC${why && `: ${why}`}`;
const badge = (kind, text) => h(`span.badge.${kind}`, {}, text);
const BASIS = { reported: "The tables as they were being reported", replayed: "The code of that day, on the data as it stood at the cut" };

export async function closePage(main, { options: { version }, overview, signal }) {
  const close = await ask("close", { version }, signal);
  const [state, verdict, since] = [h("span"), h("div", { role: "status" }), h("div", {}, h("p.hint", {}, "Looking…"))];
  fill(state, approval(close));
  async function verify({ target }) {
    if (target.ariaBusy) return;
    target.ariaBusy = "true";
    fill(verdict, h("p.hint", {}, "Reading every row…"));
    const draw = (found) => {
      fill(state, found.faults.length ? badge("refused", "does not hold") : [approval(close), badge("loaded", "matches its seal")]);
      return drawVerdict(found);
    };
    await orWarning(ask("verify", { version }, signal), draw).then((drawn) => fill(verdict, drawn), () => {});
    target.ariaBusy = null;
  }
  fill(main, h("div.flow", {},
    h("h1", {}, `Close ${close.name}`, state, h("span.actions", {}, h("button", { onclick: verify }, "Verify"))),
    verdict,
    listed("Its signatures do not hold.", close.faults),
    listed("It is not exact.", close.warnings),
    listed("What is not shown", close.gaps),
    facts({
      cut: close.cut,
      holds: BASIS[close.basis],
      "sealed by": signed(close),
      restates: close.restates,
      "restated by": close.restated_by,
      seal: h("code", {}, close.seal),
      erasures: close.erasures.length > 0 && close.erasures.map((one) => h("div", {}, signed(one))),
      snapshots: close.tags.map(tagLink),
    }),
    h("h2", {}, "Signatures"), signatures(close),
    h("h2", {}, "Changed since"), since,
    h("h2", {}, "Evidence"), evidence(version, overview, signal),
    h("h2", {}, "Tests"), tests(close),
    close.drift.length > 0 && [h("h2", {}, "Drift"), drift(close)],
    h("h2", {}, "Sealed tables"),
    grid({ table: (one) => (overview.versions[0].tables.length ? tableLink(one.name) : one.name), "#rows": (one) => number(one.rows) }, close.tables)));
  orWarning(ask("since", { version }, signal), drawSince).then((drawn) => fill(since, drawn), () => {});
}

const approval = ({ approved, restated_by }) => [approved ? badge("loaded", "approved") : badge("held", "not approved"), restated_by && badge("held", "restated")];

function drawVerdict({ faults, gaps, tables }) {
  return [
    listed("It does not hold.", faults) || h("p", {}, "Every table has its sealed rows, and no fault was found."),
    faults.length === 0 && listed("Not everything is proven.", gaps),
    tables.length > 0 && grid({ table: (one) => one.name, "its SQL, run again": (one) => one.result, detail: (one) => one.detail }, tables),
  ];
}

function signatures({ signatures }) {
  if (!signatures.length) return h("p", {}, "Nobody has signed it. It needs a preparer and an approver: see `breadcrumbs sign`.");
  return grid({
    role: (one) => one.role,
    signer: (one) => one.signer ?? "not known",
    verdict: (one) => (one.valid ? badge("loaded", "valid") : one.fault ? badge("refused", "not valid") : badge("held", "no list of signers")),
    key: (one) => h("code", {}, one.fingerprint),
  }, signatures);
}

function drawSince({ events, figures, as_of }) {
  const until = as_of ? ` up to ${instant(as_of)} UTC, when this evidence was written` : "";
  if (!events.length) return h("p", {}, `Nothing that concerns its cut has been delivered, decided or changed${until}.`);
  return [
    !figures && h("p", {}, `These became known${until}. They are not in the close.`),
    figures?.tables.length > 0 && warning(`These would now have other figures: ${figures.tables.join(", ")}.`),
    figures?.unknown.length > 0 && warning(`These may, and could not be computed again: ${figures.unknown.join(", ")}.`),
    figures && !figures.tables.length && !figures.unknown.length && h("p", {}, "None of these changes a reported figure."),
    grid({ source: (one) => (one.tag.includes("@") ? tagLink(one.tag) : one.tag), what: (one) => one.event, by: (one) => one.who, "when (UTC)": (one) => one.at && instant(one.at) }, events),
  ];
}

function evidence(version, overview, signal) {
  if (overview.is_evidence) return h("div.tools", {}, downloadButton("Save the printable page", "page", () => ({}), signal));
  const saved = h("div", { role: "status" });
  const tell = ({ name, seal, sha256, gaps }) => fill(saved,
    listed("This evidence is incomplete.", gaps),
    h("p", {}, `Saved ${name}.`),
    facts({ seal: h("code", {}, seal), "SHA-256": h("code", {}, sha256) }));
  const button = (label, with_data) => downloadButton(label, "evidence", () => ({ version, with_data }), signal, tell);
  return [
    h("div.tools", {}, button("Download evidence", false), !overview.masked && button("Download with every row", true)),
    h("p.hint", {}, "An auditor checks the zip with `breadcrumbs verify-evidence`. Only with its rows, personal data too, can the SQL be run again."),
    saved,
  ];
}

function tests({ tests, basis, missed }) {
  if (!basis) return h("p", {}, "An earlier release sealed it, and ran no tests on it.");
  const others = tests.filter((one) => one.status !== "pass" || one.waived);
  const columns = { test: (one) => one.name, verdict: (one) => [one.status, " ", one.waived && badge("held", "waived")], "#rows found": (one) => number(one.failures) };
  return [
    h("p", {}, `${number(tests.filter((one) => one.status === "pass").length)} of ${counted(tests.length, "dbt test")} passed on the sealed tables.`),
    others.length > 0 && grid(columns, others),
    listed("Comparing in full found more.", missed),
  ];
}

function drift({ drift }) {
  const said = ({ same, added, changed, removed }) =>
    same === null ? "could not be compared" : same ? "the same" : `${counted(added, "row")} added, ${number(changed)} changed, ${number(removed)} removed`;
  return grid({ "incremental model": (one) => one.name, "its full refresh": said }, drift);
}
