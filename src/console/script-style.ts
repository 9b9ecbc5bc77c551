/** For what the script shows and marks. No mark takes any space, so none moves anything. */
export const SCRIPT_STYLE = `
@keyframes shield { from, to { pointer-events: none; } }
[data-shield] { animation: shield .7s; }
[data-shield]:has(#notice) { animation-duration: 1.1s; }

#bar { position: sticky; bottom: 0; z-index: 2; display: flex; align-items: center; gap: .75rem; height: 2.6rem; padding: 0 max(1rem, 50% - 35rem); background: var(--card); border-top: 1px solid var(--line); font-size: .85rem; line-height: 1.2; }
#bar[hidden], #bar > .bad:not([hidden]) ~ :not(.bad), #below:not([hidden]) ~ #live { display: none; }
#bar:has(.bad:not([hidden])) { background: color-mix(in srgb, var(--bad) 12%, var(--card)); }
#bar p { margin: 0; }
#bar a { text-decoration: underline; }
#bar button { padding-block: .35rem; }
#held { margin-left: auto; }
#live { color: var(--muted); }
#live::before { content: "●"; margin-right: .4rem; color: var(--good); }
#bar:has(#held:not([hidden])) #live::after { content: ", buttons held still"; }

.closed, :has(> .label):not(td, th) { position: relative; }
.closed { border-color: var(--line); color: var(--muted); }
.label { position: absolute; z-index: 1; right: .75rem; top: calc(100% - .8rem); width: max-content; max-width: min(40rem, 100vw - 3.5rem); padding: .1rem .7rem; border: 1px solid var(--accent); border-radius: .8rem; background: var(--card); color: var(--text); font-size: .85rem; font-weight: 550; line-height: 1.4; white-space: normal; pointer-events: none; }
.label.bad { border-color: var(--bad); color: var(--bad); }
.problem[data-note] { display: block; margin-top: .75rem; }
[data-gone] > :not(.label, td, th), [data-gone] > :is(td, th) > :not(.label) { opacity: .55; filter: grayscale(1); }
section[data-gone] > .label { border-color: var(--line); color: var(--muted); }
[data-gone]:not(section) > .label, [data-gone] > :is(td, th) > .label { right: 0; top: calc(100% - .6rem); padding: 0 .4rem; border-color: var(--line); color: var(--muted); font-size: .7rem; }
tr[data-gone] > :is(td, th) > .label { top: auto; bottom: .2rem; }
[data-gone="blank"] { visibility: hidden; }
[data-late] { box-shadow: -3px 0 0 var(--accent); }
:is(tr, li, dt, article, p)[data-late] { box-shadow: -4px 0 0 var(--card), -7px 0 0 var(--accent); }
dd[data-late] { box-shadow: none; }
[data-held="old"] { opacity: .55; text-decoration: line-through; }
[data-held="more"], [data-held="cut"] { outline: 1px dashed var(--accent); outline-offset: -1px; }
td[data-held="cut"], td[data-held="more"] { outline: 0; }
section[data-held="more"] { position: relative; outline: 0; }
section[data-held="more"]::after { content: "Has more to show"; position: absolute; top: -.65rem; right: .75rem; padding: .05rem .6rem; border-radius: .8rem; background: var(--accent); color: var(--card); font-size: .75rem; font-weight: 550; pointer-events: none; }
td form[data-gone]:not(section) > .label { inset: 0; width: auto; padding: 0; align-content: center; text-align: center; font-size: .62rem; line-height: 1; border-radius: 6px; }
/* A task's state has a line to itself on a phone, or a longer one would be cut off with the line. */
@media (max-width: 46rem) {
  .title { flex: 1; min-width: 0; }
  .heading .title h1 { display: block; }
  .title .state { white-space: nowrap; }
}
table[data-fixed] { table-layout: fixed; }
[data-fixed="height"] { overflow: hidden auto; scrollbar-width: none; }
[data-fixed="line"] { overflow: hidden; white-space: nowrap; text-overflow: ellipsis; }
`;
