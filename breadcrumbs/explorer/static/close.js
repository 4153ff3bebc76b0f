// A close: who signed it, whether it still matches its seal, and its evidence.

import { downloadButton } from "./answers.js";
import { ask } from "./api.js";
import { fill, grid, h, instant, number, tableLink, tagLink, warning } from "./dom.js";

const listed = (title, lines) => lines.length > 0 && warning(h("b", {}, title), h("ul", {}, lines.map((line) => h("li", {}, line))));
const facts = (values) => h("dl", {}, Object.entries(values).map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]));
const signed = ({ who, why, recorded_at }) => `${who}, at ${instant(recorded_at)} UTC${why && `: ${why}`}`;

export async function closePage(main, { options: { version }, overview, signal }) {
  const close = await ask("close", { version }, signal);
  const saved = h("div", { role: "status" });
  const tell = ({ name, seal, sha256, gaps }) => fill(saved,
    listed("This evidence is incomplete.", gaps),
    h("p", {}, `Saved ${name}. Send these two by another way than the zip:`),
    facts({ seal: h("code", {}, seal), "SHA-256": h("code", {}, sha256) }));
  const button = (label, with_data) => downloadButton(label, "evidence", () => ({ version, with_data }), signal, tell);
  const isIntact = close.faults.length === 0;
  fill(main, h("div.flow", {},
    h("h1", {}, `Close ${close.name}`, isIntact ? h("span.badge.loaded", {}, "matches its seal") : h("span.badge.refused", {}, "altered")),
    listed("It no longer matches its seal, so it has no evidence.", close.faults),
    listed("It is not exact.", close.warnings),
    facts({
      cut: close.cut,
      "signed by": signed(close),
      seal: h("code", {}, close.seal),
      erasures: close.erasures.length > 0 && close.erasures.map((one) => h("div", {}, signed(one))),
      snapshots: close.tags.map(tagLink),
    }),
    isIntact && [
      h("h2", {}, "Evidence"),
      h("div.tools", {}, button("Download evidence", false), !overview.masked && button("Download with every row", true)),
      h("p.hint", {}, "An auditor checks the zip with `breadcrumbs verify-evidence`. Only with its rows, personal data too, can the SQL be run again."),
      saved,
    ],
    h("h2", {}, "Sealed tables"),
    grid({ table: (one) => tableLink(one.name), "#rows": (one) => number(one.rows) }, close.tables)));
}
