// Where the things that can be pressed are on the screen, and whether a change has moved any.

export const PRESSABLE = "a[href], button, summary, select, textarea, input, audio";

/** Makes a change to the page, and returns the way to take it back. */
export type Act = () => () => void;

// Layout rounds to fractions of a pixel.
const SLACK = 1;
// Longer than the gap between two taps, and than it takes to notice something new.
const SHIELD_MS = 700;

const isNear = (a: number, b: number): boolean => Math.abs(a - b) < SLACK;

/** A link whose number grows keeps one of its edges. */
function isSamePlace(was: DOMRect, now: DOMRect): boolean {
  const keepsEdge = isNear(was.left, now.left) || isNear(was.right, now.right);
  return now.width > 0 && isNear(was.top, now.top) && keepsEdge;
}

function placesInSight(): Map<Element, DOMRect> {
  const places = new Map<Element, DOMRect>();
  for (const element of document.querySelectorAll(`:is(header, main) :is(${PRESSABLE})`)) {
    const box = element.getBoundingClientRect();
    const isOnScreen = box.bottom > 0 && box.top < innerHeight;
    if (isOnScreen && element.checkVisibility({ visibilityProperty: true }))
      places.set(element, box);
  }
  return places;
}

function isTaken(place: DOMRect): boolean {
  return [...placesInSight().values()].some(
    ({ left, right, top, bottom }) =>
      left < place.right && right > place.left && top < place.bottom && bottom > place.top,
  );
}

/** What could be pressed when an update began. */
export class Sight {
  readonly #places = placesInSight();

  hasAnyIn(part: Node): boolean {
    return [...this.#places.keys()].some((element) => part.contains(element));
  }

  /**
   * Applies `act`, scrolls to make up for any shift, and reverts it if a visible control has still
   * moved.
   */
  allows(act: Act): boolean {
    const scrolled = scrollY;
    const undo = act();
    const [first, was] = [...this.#places].find(([element]) => element.isConnected) ?? [];
    const shift = first && was ? first.getBoundingClientRect().top - was.top : 0;
    if (!isNear(shift, 0)) scrollBy(0, shift);
    if (this.#isStill()) return true;
    undo();
    if (scrollY !== scrolled) scrollTo(scrollX, scrolled);
    return false;
  }

  #isStill(): boolean {
    return [...this.#places].every(([element, was]) =>
      element.isConnected
        ? isSamePlace(was, element.getBoundingClientRect())
        : // A count that falls to 0 is no longer a link.
          element.matches("a") && !isTaken(was),
    );
  }
}

export function together(acts: Act[]): Act {
  return () => {
    const undos = acts.map((act) => act());
    return () => {
      for (const undo of undos.reverse()) undo();
    };
  };
}

/** Briefly ignores clicks on the part, since they would be meant for what was there before. */
export function shield(part: Element): void {
  part.animate({ pointerEvents: ["none", "none"] }, SHIELD_MS);
}

/** A page loaded by a click briefly ignores clicks. Moving the mouse ends that early. */
export function liftShieldOnAim(): void {
  let start: PointerEvent | undefined;
  addEventListener("pointermove", (event) => {
    if (event.pointerType !== "mouse") return;
    start ??= event;
    if (Math.hypot(event.x - start.x, event.y - start.y) > 30)
      document.body.removeAttribute("data-shield");
  });
}
