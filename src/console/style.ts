export const STYLE = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f7f9, #101319);
  --card: light-dark(#ffffff, #181c25);
  --line: light-dark(#e0e3e9, #2b313e);
  --text: light-dark(#1a1f2b, #e5e8ef);
  --muted: light-dark(#5e6778, #99a2b4);
  --accent: light-dark(#3451c6, #8fa6ff);
  --good: light-dark(#1b7343, #5ccb8d);
  --bad: light-dark(#bd2a2a, #ff8585);
  --wait: light-dark(#8a5a00, #f0b854);
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif; }
main { max-width: 72rem; margin: 0 auto; padding: 1.25rem 1rem 3rem; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; margin: 0 0 1rem; }
h2 { font-size: 1rem; margin: 0 0 .6rem; }
h2 a { color: inherit; }
a { color: var(--accent); text-decoration: none; }
a:hover { text-decoration: underline; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
code, pre { font: .87em/1.5 ui-monospace, monospace; }
pre { margin: 0; white-space: pre-wrap; }
.muted { color: var(--muted); }
.warning { color: var(--wait); }
.problem { color: var(--bad); background: color-mix(in srgb, var(--bad) 9%, transparent); padding: .6rem .9rem; border-radius: 8px; white-space: pre-wrap; }
.empty { color: var(--muted); text-align: center; margin: 2rem 0; }
.skip { position: absolute; top: -3rem; background: var(--card); padding: .5rem; }
.skip:focus { top: 0; }

header { display: flex; flex-wrap: wrap; align-items: center; gap: .5rem 1.5rem; padding: .6rem max(1rem, 50% - 35rem); background: var(--card); border-bottom: 1px solid var(--line); }
header form, .heading form { margin-left: auto; }
header nav a { color: var(--muted); padding: .35rem .7rem; border-radius: 6px; }
header nav a[aria-current] { color: var(--text); background: var(--page); }
.brand { display: flex; align-items: center; gap: .5rem; font-weight: 650; color: inherit; }

section, .totals div { background: var(--card); border: 1px solid var(--line); border-radius: 10px; padding: .9rem 1rem; }
section { margin-bottom: 1rem; }
.narrow { max-width: 30rem; margin: 3rem auto; padding: 1.5rem; }
.scrolls { overflow-x: auto; }
.heading { display: flex; flex-wrap: wrap; align-items: center; gap: .75rem; margin-bottom: 1rem; }
.heading h1 { margin: 0; }
.columns { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 0 1rem; align-items: start; }
.totals { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: 1rem; margin: 0 0 1rem; }
.totals dd { font-size: 1.6rem; font-weight: 600; }
.facts { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1.5rem; margin: 0; }
dt { color: var(--muted); }
dd { margin: 0; }

table { width: 100%; border-collapse: collapse; }
th, td { padding: .45rem .6rem; text-align: left; vertical-align: baseline; overflow-wrap: normal; }
th:first-child, td:first-child { padding-left: 0; }
thead th { color: var(--muted); font-size: .85rem; font-weight: 500; }
thead + tbody tr, tr + tr { border-top: 1px solid var(--line); }
.tasks { table-layout: fixed; }
.tasks td, td.wide { overflow-wrap: anywhere; }
.tasks th:nth-child(1) { width: 22%; }
.tasks th:nth-child(2) { width: 14rem; }
.tasks th:nth-child(3) { width: 13%; }
.tasks th:nth-child(4) { width: 4.5rem; }
.wide { width: 50%; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.pages { display: flex; justify-content: end; gap: 1.5rem; }
.pages a { margin-top: .6rem; }

.working { --tone: var(--accent); }
.input_required, .asked, .retrying { --tone: var(--wait); }
.completed { --tone: var(--good); }
.failed, .lease_lapsed { --tone: var(--bad); }
.state { display: inline-block; color: var(--tone, var(--muted)); background: color-mix(in srgb, currentColor 11%, transparent); padding: .1rem .6rem; border-radius: .8rem; font-size: .85rem; font-weight: 550; }
progress { display: block; width: 100%; margin-bottom: 1rem; accent-color: var(--accent); }

figure { margin: 0; }
figure svg { display: block; width: 100%; height: 7rem; border-bottom: 1px solid var(--line); }
rect { fill: var(--tone); }
figcaption { display: flex; justify-content: space-between; gap: 1rem; margin-top: .4rem; color: var(--muted); font-size: .85rem; }
.key { display: inline-block; width: .6rem; height: .6rem; margin-left: .5rem; border-radius: 2px; background: var(--tone); }

.timeline { list-style: none; margin: 0; padding: 0 0 0 .3rem; }
.timeline li { position: relative; padding: 0 0 .7rem 1.1rem; border-left: 1px solid var(--line); }
.timeline li:last-child { border-color: transparent; padding-bottom: 0; }
.timeline li::before { content: ""; position: absolute; left: -5px; top: .45rem; width: 9px; height: 9px; border-radius: 50%; background: var(--tone, var(--muted)); }
.timeline small { display: block; }

input, select, button { font: inherit; color: inherit; background: var(--card); border: 1px solid color-mix(in srgb, var(--muted) 55%, transparent); border-radius: 6px; padding: .35rem .7rem; }
button { cursor: pointer; }
button:hover { border-color: var(--accent); }
button.primary { background: var(--accent); border-color: var(--accent); color: var(--card); font-weight: 600; }
label { display: grid; gap: .2rem; }
fieldset { display: flex; flex-wrap: wrap; gap: .3rem 1.2rem; border: 0; margin: 0; padding: 0; min-width: 0; }
legend { padding: 0; }
fieldset label { display: flex; align-items: baseline; gap: .3rem; }
.stack { display: grid; gap: .9rem; max-width: 30rem; }
.actions { display: flex; gap: .6rem; }
.question { border-color: var(--wait); }
.question h2 { white-space: pre-wrap; }
.filters { display: grid; grid-template-columns: repeat(auto-fit, minmax(8rem, 1fr)); gap: .75rem; align-items: end; margin-bottom: 1rem; }
.filters input, .filters select { width: 100%; height: 2.3rem; }

@media (max-width: 46rem) {
  .columns { grid-template-columns: minmax(0, 1fr); }
  .tasks thead { display: none; }
  .tasks tr { display: flex; flex-wrap: wrap; gap: .1rem .75rem; padding: .5rem 0; }
  .tasks tbody tr:first-child { border: 0; }
  .tasks td { padding: 0; }
  .tasks td:first-child, .tasks td:last-child { flex-basis: 100%; }
}
`;
