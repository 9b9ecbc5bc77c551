/** For Queues, Workers, and the filters that their links set. */
export const QUEUES_STYLE = `
.totals dd a, .load a:not([href]) { color: inherit; }
.load a:not([href]):hover { text-decoration: none; }
#trouble article { grid-template-columns: minmax(0, 2fr) minmax(0, 3fr) 4rem; }
#trouble .action { justify-self: end; }
#trouble ul + small { margin-left: 4.1rem; }
#trouble > p, #tools > p { margin: .5rem 0 0; }
.shortlist .heading { min-height: 0; margin: 0; }
.shortlist table { table-layout: fixed; }
.shortlist th:nth-child(1) { width: 24%; }
.shortlist th:nth-child(2) { width: 14%; }
.shortlist th:nth-child(3) { width: 6rem; }
.filters.in-force { display: flex; flex-wrap: wrap; }
.in-force label { flex: 1 1 15rem; max-width: 24rem; }
.in-force label:has(select) { flex: 0 1 9rem; }
#throughput figcaption > :is(:first-child, :last-child), .left-behind a { white-space: nowrap; }
#workers tr.left-behind { border: 0; }
#workers tr.left-behind td { padding-top: 0; }

@media (max-width: 46rem) {
  #trouble article { grid-template-columns: minmax(0, 1fr) 4rem; }
  #trouble article > :nth-child(2) { grid-area: 2 / 1 / 3 / 3; }
  #workers tr.left-behind { padding-top: 0; }
}
`;
