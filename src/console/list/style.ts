export const LIST_STYLE = `
.bulk h2 { margin: 1rem 0 .3rem; }
.bulk ul { margin: 0 0 .6rem; padding-left: 1.1rem; }
.bulk form { margin-top: 1.2rem; }
.matched { display: block; color: var(--muted); }
.matched mark { color: var(--text); background: color-mix(in srgb, var(--wait) 28%, transparent); border-radius: 3px; }
.schedule-search { display: flex; flex-wrap: wrap; gap: .5rem; }
.schedule-search input { flex: 1 1 6rem; width: 6rem; }
.schedules { table-layout: fixed; }
.schedules small { display: block; }
.schedules .buttons { margin: .3rem 0; }
#schedules h2 .muted { font-weight: 400; }
#schedules h2 a { color: var(--accent); }
`;
