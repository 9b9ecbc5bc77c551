// The pages' script. They also work without it.
import { byId, goToUnseen, hasSignInEnded } from "./bar.js";
import { dropAllDrafts, keepDraft, restoreDrafts } from "./drafts.js";
import { SENT_IN_PLACE, sendInPlace } from "./forms.js";
import "./questions.js";
import { keepCurrent, refreshAfterSending, showChanges } from "./refresh.js";
import { liftShieldOnAim, shield } from "./sight.js";
import { fixedBoxes, unfix } from "./sizes.js";
import { liveParts } from "./update.js";

// After a form post the address is the form's action, which cannot be fetched with GET.
const source = liveParts()[0]?.dataset.source;
if (source) history.replaceState(null, "", source);

// The second click of a slow double click may land on the next page, on another button.
addEventListener("click", (event) => {
  if (event.detail > 1 && (event.target as Element).closest("button")) event.preventDefault();
});

addEventListener("input", ({ target }) => {
  const form = (target as Element).closest("form");
  if (form) keepDraft(form);
});

addEventListener("submit", (event) => {
  const form = event.target as HTMLFormElement;
  if (form.matches(SENT_IN_PLACE)) {
    event.preventDefault();
    void sendInPlace(form, event.submitter).then(refreshAfterSending);
  } else if (!form.closest("main")) dropAllDrafts();
  // The sign-in page would take the place of what was typed.
  else if (hasSignInEnded()) event.preventDefault();
});

// Sizes that were fixed for one width are wrong for another. A phone's keyboard changes only the height.
let pageWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== pageWidth) for (const box of fixedBoxes()) unfix(box)();
  pageWidth = innerWidth;
});

byId("held").addEventListener("click", showChanges);
byId("below").addEventListener("click", () => {
  goToUnseen();
  shield(document.body);
});
liftShieldOnAim();
restoreDrafts(document.body);
await keepCurrent();
