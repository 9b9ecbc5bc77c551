export const TASK_STYLE = `
/* The shadows show only at an edge beyond which there is more. */
.bounded {
  max-height: min(24rem, 50vh); overflow: auto;
  --shadow: color-mix(in srgb, var(--muted) 35%, transparent);
  background:
    linear-gradient(var(--card) 50%, transparent) top / 100% 1.6rem no-repeat local,
    linear-gradient(transparent, var(--card) 50%) bottom / 100% 1.6rem no-repeat local,
    linear-gradient(var(--shadow), transparent) top / 100% .6rem no-repeat,
    linear-gradient(transparent, var(--shadow)) left 0 bottom 1px / 100% .6rem no-repeat;
}
.from-end { display: flex; flex-direction: column-reverse; }
.from-end > * { flex: none; }
#task #summary .heading { margin-bottom: .3rem; }
#task #summary:not(:has(+ #descendants)) { margin-bottom: 1rem; }
#descendants { height: 1.7rem; margin: 0 0 .6rem; overflow-x: auto; white-space: nowrap; font-weight: 600; }
#task #status p { margin: 0; }
#task #status progress { margin-bottom: .4rem; }
#task #send { padding-block: .5rem; }
#task #retries select { margin: 0 .4rem .3rem 0; max-width: 100%; }
#task #cause .bounded { max-height: 12rem; }

#timeline .bounded { max-height: min(36rem, 70vh); }
.spent { display: flex; flex-wrap: wrap; gap: 0 1rem; margin: 0 0 .3rem; color: var(--muted); font-size: .85rem; }
.spent .key { margin: 0; background: var(--tone, var(--muted)); }
.lanes { list-style: none; margin: 0; padding: 0; font-size: .9rem; }
.lanes li { display: grid; grid-template-columns: minmax(0, 17rem) 4.5rem minmax(0, 1fr); gap: 0 .75rem; align-items: center; border-top: 1px solid var(--line); }
.lanes svg { display: block; width: 100%; height: 1.5rem; grid-column: -2; }
.lanes rect { fill: var(--tone, var(--muted)); }
.lanes .several { --tone: color-mix(in srgb, var(--accent) 45%, var(--card)); }
#timeline .retrying { --tone: color-mix(in srgb, var(--bad) 50%, var(--card)); }
.lanes .cut { fill: color-mix(in srgb, var(--muted) 14%, transparent); }
.lanes .scale { position: sticky; top: 0; border: 0; background: var(--card); }
.lanes .scale svg { height: 1.1rem; fill: var(--muted); font-size: .75rem; }
@media (max-width: 46rem) {
  .lanes li { grid-template-columns: minmax(0, 1fr) auto; padding-bottom: .2rem; }
  .lanes svg { grid-column: 1 / -1; height: .9rem; }
}

.history { list-style: none; margin: 0; padding: 0 0 0 .3rem; }
.history li { position: relative; padding: 0 0 .7rem 1.1rem; border-left: 1px solid var(--line); }
.history li:last-child { border-color: transparent; padding-bottom: 0; }
.history li::before { content: ""; position: absolute; left: -5px; top: .45rem; width: 9px; height: 9px; border-radius: 50%; background: var(--tone, var(--muted)); }
.history .error_result { --tone: var(--bad); }
.history small { display: block; }
`;
