/** The host's colours and fonts where it gives them, and otherwise our own for either theme. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --paper: var(--color-background-primary, light-dark(#fff, #1c1e22));
  --well: var(--color-background-secondary, light-dark(#f4f5f7, #282b31));
  --ink: var(--color-text-primary, light-dark(#1b1e24, #e8eaed));
  --muted: var(--color-text-secondary, light-dark(#5b6370, #a3aab5));
  --line: var(--color-border-primary, light-dark(#d2d6dc, #454a53));
  --info: var(--color-text-info, light-dark(#1a5fd0, #8ab4f8));
  --good: var(--color-text-success, light-dark(#17713a, #74d296));
  --warn: var(--color-text-warning, light-dark(#8a5300, #f0be62));
  --bad: var(--color-text-danger, light-dark(#b7231b, #ff938a));
}
* { box-sizing: border-box; }
[hidden], :is(p, pre, small, #questions, #result):empty { display: none !important; }
body { margin: 0; color: var(--ink); font: 14px/1.45 var(--font-sans, system-ui, sans-serif); }
main {
  padding: 12px 14px; overflow-wrap: anywhere; background: var(--paper);
  border: 1px solid var(--line); border-radius: var(--border-radius-lg, 10px);
}
main, #details, #questions, #result, form { display: grid; grid-template-columns: minmax(0, 1fr); gap: 10px; }
#details:not(:has(> :not([hidden], :empty))) { display: none; }
header, .actions, #bar { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 10px; }
#status { margin-right: auto; color: var(--muted); }
#status.working { color: var(--info); }
#status.input_required { color: var(--warn); }
#status.completed { color: var(--good); }
#status.failed, #notice, .bad { color: var(--bad); }
#amount, .muted { color: var(--muted); }
p, pre, h2 { margin: 0; white-space: pre-wrap; }
h2 { font-size: 1em; }
progress { flex: 1; accent-color: var(--info); }
.text { max-height: 20em; overflow: auto; white-space: pre-wrap; }
.code {
  padding: 8px 10px; background: var(--well); border-radius: 6px;
  font: 12.5px/1.45 var(--font-mono, ui-monospace, monospace);
}
#output { max-height: 12em; }
img, audio { max-width: 100%; }
img { max-height: 24em; justify-self: start; }
form { padding: 12px; border: 1px solid var(--line); border-radius: 8px; }
.field, fieldset { display: grid; gap: 3px; min-width: 0; margin: 0; padding: 0; border: 0; }
legend { padding: 0 0 3px; }
fieldset label { display: flex; align-items: center; gap: 6px; }
input, textarea, button { font: inherit; color: inherit; accent-color: var(--info); }
.field :is(input, textarea), button {
  padding: 6px 10px; background: var(--paper); border: 1px solid var(--line); border-radius: 6px;
}
.field :is(input, textarea) { width: 100%; resize: vertical; }
[data-line] { field-sizing: content; max-height: 12em; }
.field [aria-invalid] { border-color: var(--bad); }
button { cursor: pointer; }
button:disabled { opacity: 0.5; cursor: default; }
button.primary { color: var(--paper); background: var(--ink); border-color: var(--ink); }
button.link {
  padding: 0; color: var(--info); background: none; border: 0;
  text-align: left; text-decoration: underline;
}
`;
