import { LIST_STYLE } from "./list/style.js";
import { QUESTION_STYLE } from "./questions/style.js";
import { QUEUES_STYLE } from "./queues/style.js";
import { SCRIPT_STYLE } from "./script-style.js";
import { TASK_STYLE } from "./task/style.js";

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
html { overflow-y: scroll; scroll-padding-block: 1rem 3.5rem; }
body { display: flex; flex-direction: column; min-height: 100dvh; margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif; }
main { flex: 1; width: 100%; max-width: 72rem; margin: 0 auto; padding: 1.25rem 1rem 3rem; overflow-wrap: anywhere; }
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
.bad { color: var(--bad); }
.text { white-space: pre-wrap; }
summary { color: var(--muted); cursor: pointer; width: fit-content; }
.notice { background: color-mix(in srgb, var(--accent) 12%, transparent); margin: 0 0 1rem; padding: .6rem .9rem; border-radius: 8px; }
.gone { visibility: hidden; }
.problem { color: var(--bad); background: color-mix(in srgb, var(--bad) 9%, transparent); padding: .6rem .9rem; border-radius: 8px; white-space: pre-wrap; }
.empty { color: var(--muted); text-align: center; margin: 2rem 0; }
.skip { position: absolute; top: -3rem; background: var(--card); padding: .5rem; }
.skip:focus { top: 0; }

header { display: flex; flex-wrap: wrap; align-items: center; gap: .5rem 1.5rem; padding: .6rem max(1rem, 50% - 35rem); background: var(--card); border-bottom: 1px solid var(--line); }
header form { margin-left: auto; }
header nav { display: flex; flex-wrap: wrap; }
header nav a { color: var(--muted); padding: .35rem .7rem; border-radius: 6px; }
header nav a[aria-current] { color: var(--text); background: var(--page); }
.brand { display: flex; align-items: center; gap: .5rem; font-weight: 650; color: inherit; }

section, .totals div { background: var(--card); border: 1px solid var(--line); border-radius: 10px; padding: .9rem 1rem; }
section { margin-bottom: 1rem; }
.narrow { max-width: 30rem; margin: 3rem auto; padding: 1.5rem; }
.scrolls { overflow-x: auto; }
.heading { display: flex; justify-content: space-between; align-items: baseline; gap: .75rem; margin-bottom: 1rem; min-height: 2.4rem; }
.heading h1 { display: inline; margin: 0 .4rem 0 0; }
.heading form { flex: none; }
.columns { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 0 1rem; align-items: start; }
.totals { display: grid; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); gap: .6rem; margin: 0 0 1rem; }
.totals div { padding: .6rem .9rem; }
.totals dt { font-size: .85rem; }
.totals dd { font-size: 1.6rem; font-weight: 600; }
.facts { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .2rem 1rem; margin: 0; }
dt { color: var(--muted); }
dd { margin: 0; }

table { width: 100%; border-collapse: collapse; }
th, td { padding: .45rem .6rem; text-align: left; vertical-align: baseline; overflow-wrap: normal; }
th:first-child, td:first-child { padding-left: 0; }
thead th { color: var(--muted); font-size: .85rem; font-weight: 500; }
thead + tbody tr, tr + tr { border-top: 1px solid var(--line); }
.tasks { table-layout: fixed; }
.tasks td, .line, .name { overflow-wrap: anywhere; }
.tasks th:nth-child(1) { width: 22%; }
.tasks th:nth-child(2) { width: 14rem; }
.tasks th:nth-child(3) { width: 13%; }
.tasks th:nth-child(4) { width: 4.5rem; }
.wide { width: 50%; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
th.number { white-space: normal; }
td.number a { color: inherit; text-decoration: underline dotted; text-underline-offset: .25em; }
td.bad, td.warning.number { font-weight: 600; }
.name { min-width: 9rem; }
.name small { display: block; }
#workers .name { min-width: 14rem; }
.load { white-space: nowrap; }
#tools td { height: 2.6rem; }
.links { display: flex; flex-wrap: wrap; justify-content: end; gap: 0 1.1rem; }
.links > * { padding: .25rem 0; }

.trouble, .cause { border-color: color-mix(in srgb, var(--bad) 60%, var(--line)); }
.trouble article { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr); gap: .2rem 1rem; padding: .5rem 0; border-top: 1px solid var(--line); }
.trouble ul, .tree ul { list-style: none; margin: 0; padding: 0; }
.trouble li { display: grid; grid-template-columns: minmax(3.5rem, max-content) minmax(0, 1fr); gap: .6rem; }
.trouble li a { color: inherit; }
.pauses { display: grid; gap: .4rem; border-color: var(--wait); }
.pauses h2 { margin: 0; }
.log { list-style: none; margin: 0; padding: 0; }
.log li { padding: .3rem 0; border-top: 1px solid var(--line); }
.log small { display: block; }
.cause pre, .log pre { max-height: 12rem; overflow: auto; white-space: pre; }
.cause details { margin-top: .3rem; }
.cause h2 { color: var(--bad); }
.cause p, .content p { margin: 0 0 .6rem; }
.cause pre, .content pre { margin: .4rem 0; }
.retries { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(18rem, 100%), 1fr)); gap: .75rem 2rem; }
.retries p { margin: 0; }
.retries small { display: block; margin-top: .3rem; grid-column: 1 / -1; }
.content img, .content audio { display: block; max-width: 100%; max-height: 30rem; }
.content > details { margin-top: .5rem; }
dl.data, ul.data { margin: 0; }
ul.data { padding-left: 1.1rem; }
dl.data > div:not(.nested) { display: grid; grid-template-columns: minmax(0, 1fr) minmax(0, 3fr); gap: .75rem; }
.nested > dd { padding-left: .75rem; border-left: 1px solid var(--line); }
.tree li { padding: .15rem 0; }
.tree li > ul, .tree li > .counts { margin: 0 0 0 .4rem; padding: .2rem 0 0 .8rem; border-left: 1px solid var(--line); }
.counts { display: flex; flex-wrap: wrap; align-items: baseline; gap: .4rem; margin: 0 0 .5rem; }

.working { --tone: var(--accent); }
.input_required, .asked, .retrying { --tone: var(--wait); }
.completed { --tone: var(--good); }
.failed, .step_failed, .lease_lapsed { --tone: var(--bad); }
.state { display: inline-block; color: var(--tone, var(--muted)); background: color-mix(in srgb, currentColor 11%, transparent); padding: .1rem .6rem; border-radius: .8rem; font-size: .85rem; font-weight: 550; }
progress { display: block; width: 100%; margin-bottom: 1rem; accent-color: var(--accent); }

figure { margin: 0; }
figure svg { display: block; width: 100%; height: 7rem; border-bottom: 1px solid var(--line); }
rect { fill: var(--tone); }
figcaption { display: flex; justify-content: space-between; gap: 1rem; margin-top: .4rem; color: var(--muted); font-size: .85rem; }
.key { display: inline-block; width: .6rem; height: .6rem; margin-left: .5rem; border-radius: 2px; background: var(--tone); }

input, select, textarea, button { font: inherit; color: inherit; background: var(--card); border: 1px solid color-mix(in srgb, var(--muted) 55%, transparent); border-radius: 6px; padding: .35rem .7rem; }
button { cursor: pointer; }
button.small { padding: .1rem .6rem; font-size: .85rem; white-space: nowrap; }
.buttons { display: flex; gap: .4rem; }
button:hover { border-color: var(--accent); }
button.primary { background: var(--accent); border-color: var(--accent); color: var(--card); font-weight: 600; }
label { display: grid; gap: .2rem; }
fieldset { display: flex; flex-wrap: wrap; gap: .3rem 1.2rem; border: 0; margin: 0; padding: 0; min-width: 0; }
legend { padding: 0; }
fieldset label { display: flex; align-items: baseline; gap: .3rem; }
.stack { display: grid; gap: .9rem; max-width: 30rem; }
.actions { display: flex; flex-wrap: wrap; align-items: center; gap: .6rem 1rem; }
.field { display: grid; gap: .2rem; }
.field > input, textarea { width: 100%; min-width: 0; }
.field small:empty, fieldset small:empty { display: none; }
fieldset small { flex-basis: 100%; }
[aria-invalid] { border-color: var(--bad); }
.question { border-color: var(--wait); }
.question h2 { white-space: pre-wrap; }
.filters { display: grid; grid-template-columns: repeat(auto-fit, minmax(8rem, 1fr)); gap: .75rem; align-items: end; margin: .4rem 0; }
.filters.first label:first-child { grid-column: span 2; }
.filters button { height: 2.3rem; }
search { display: block; margin-bottom: 1rem; }
.filters input, .filters select { width: 100%; height: 2.3rem; }
a.button { display: block; padding: .5rem .7rem; border-radius: 6px; background: var(--accent); color: var(--card); font-weight: 600; text-align: center; }
button:disabled { opacity: .45; cursor: default; }

.own { max-width: 46rem; margin: 0 auto; }
.own .heading { margin-bottom: .4rem; }
.own #output .heading { min-height: 0; margin: 0; }
.own #summary p { margin: 0 0 .4rem; }
.measure { display: flex; align-items: center; gap: .6rem; height: 1.5rem; white-space: nowrap; }
.measure progress { min-width: 0; margin: 0; }
.own h1 { margin: 0 0 .4rem; }
#list.own h1 { white-space: nowrap; }
#summary .heading:has(.one-line) { align-items: center; }
.own #summary .one-line { height: 1.7rem; margin: 0; }
.settled #summary .gone, .settled .jumps, .settled .status:empty { display: none; }
.settled .status { height: auto; }
.own .stack { max-width: none; }
.one-line { display: block; overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
.status { height: 4.5em; overflow-y: auto; }
.jumps { display: flex; gap: 1.1rem; white-space: nowrap; }
.tail { display: flex; flex-direction: column-reverse; height: 12rem; overflow-y: auto; }
.tail p { margin: 0 0 auto; }
.file, .row { margin-bottom: .5rem; padding-block: .55rem; }
.file a:not([href]) { color: inherit; }
.row { display: grid; grid-template: 1.7rem 1.3rem 1.3rem / minmax(0, 1fr) auto; align-items: center; gap: 0 .5rem; }
.row > :nth-child(even) { justify-self: end; white-space: nowrap; }
.row > :nth-child(5) { grid-column: 1 / -1; }
${LIST_STYLE}
${SCRIPT_STYLE}
${QUESTION_STYLE}
@media (max-width: 46rem) {
  header nav { order: 1; flex-basis: 100%; }
  .in-tasks header { column-gap: .75rem; }
  .in-tasks header nav { order: 0; flex-basis: auto; }
  .own button, #approvals button { min-height: 2.75rem; }
  .own input, .own textarea, #approvals input, #approvals textarea { font-size: 16px; }
  header nav a { padding: .35rem .3rem; font-size: .85rem; }
  .columns, .trouble article { grid-template-columns: minmax(0, 1fr); }
  .totals { grid-template-columns: repeat(auto-fit, minmax(6.5rem, 1fr)); gap: .4rem; }
  .totals div { padding: .4rem .5rem; }
  .totals dt { font-size: .75rem; }
  .totals dd { font-size: 1.2rem; }
  .cards thead, .cards td:empty { display: none; }
  .cards tr { display: flex; flex-wrap: wrap; align-items: baseline; gap: .1rem .75rem; padding: .5rem 0; }
  .cards tbody tr:first-child { border: 0; }
  .cards th, .cards td { padding: 0; min-width: 0; }
  .cards td:first-child, .cards .line { flex-basis: 100%; }
  .cards td[data-label]::before { content: attr(data-label) ": "; color: var(--muted); font-weight: 400; }
  /* Each figure has a place of its own, so that one that changes moves no other. */
  #tools tbody tr { display: grid; grid-template-columns: repeat(3, minmax(0, 1fr)); gap: .1rem .4rem; }
  #tools td { height: auto; }
  #tools td:first-child { grid-area: 1 / 1 / 2 / 3; min-height: 1.9rem; }
  #tools td:last-child { grid-area: 1 / 3; align-self: start; }
  #tools td[data-label] { display: flex; gap: .3rem; font-size: .8rem; }
  #tools td[data-label]:empty { visibility: hidden; }
  #tools td[data-label]::before { content: attr(data-label); order: 1; overflow: hidden; text-overflow: ellipsis; }
}
${QUEUES_STYLE}
${TASK_STYLE}`;
