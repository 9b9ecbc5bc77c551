export const QUESTION_STYLE = `
.question h2 { margin-bottom: .2rem; }
.question .origin { margin: 0 0 .8rem; color: var(--muted); font-size: .9rem; }
.question .origin strong, .question .summary { color: var(--text); }
.question .stack { grid-template-columns: minmax(0, 1fr); max-width: none; }
.question .stack p { margin: 0; }
.question .field { max-width: 30rem; }
.own .question .field { max-width: none; }
code.summary { display: block; margin-top: .2rem; }
[data-line] { field-sizing: content; max-height: 12rem; resize: none; }
.arguments { margin: 0; border-bottom: 1px solid var(--line); }
.arguments > div { display: grid; grid-template-columns: min(11rem, 32%) minmax(0, 1fr); align-items: baseline; gap: 0 .75rem; padding: .35rem 0; border-top: 1px solid var(--line); }
.arguments pre { white-space: break-spaces; font-variant-ligatures: none; }
.arguments mark { color: var(--wait); background: color-mix(in srgb, currentColor 16%, transparent); border-radius: 3px; }
.fold summary { color: var(--accent); }
.fold > div { max-height: min(24rem, 50vh); margin-top: .4rem; padding: .5rem .6rem; overflow-y: auto; background: var(--page); border-radius: 6px; }
/* Its text comes after it has opened, and must not move the buttons. */
.fold > .late { height: 16rem; }
.answers { list-style: none; margin: 0; padding: 0; }
.answers li { padding: .5rem 0; }
.answers li + li { border-top: 1px solid var(--line); }
.answers small { display: block; margin-top: .2rem; }
@media (max-width: 46rem) {
  .arguments > .block { grid-template-columns: minmax(0, 1fr); }
  .question button { min-height: 2.75rem; }
  .question input, .question textarea { font-size: 16px; }
  .fold summary { padding: .4rem 0; }
}
`;
