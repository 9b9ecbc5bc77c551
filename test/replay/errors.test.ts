import axios, { AxiosError } from "axios";
import got, { HTTPError as GotError } from "got";
import { Hono } from "hono";
import ky, { HTTPError as KyError } from "ky";
import OpenAI from "openai";
import Stripe from "stripe";
import { z } from "taskledger";
import { expect, test } from "vitest";
import { fail, startHandlers } from "../support/handlers.js";
import { listen } from "../support/ledger.js";

const SECRET = "hunter2";

/** What `look` makes of the step's error, in the run that threw it and in a replay. */
async function seenOf(work, look) {
  const seen = [];
  const ledger = await startHandlers({
    async job(ctx) {
      await ctx.step("work", work).catch(async (error) => seen.push(await look(error)));
      await ctx.sleep("nap", 1);
    },
  });
  const { id, status } = await ledger.run("job");
  expect(status).toBe("completed");
  expect(await (await fetch(`${ledger.url}/api/tasks/${id}`)).text()).not.toContain(SECRET);
  expect(seen).toEqual([seen[0], seen[0]]);
  return seen[0];
}

function api() {
  const error = {
    type: "invalid_request_error",
    code: "gone",
    message: "No",
    client_secret: SECRET,
  };
  const headers = { "retry-after": "7", "set-cookie": `session=${SECRET}` };
  return listen(new Hono().all("*", (c) => c.json({ error }, 404, headers)));
}

const headers = { authorization: `Bearer ${SECRET}` };
const query = `/thing?api_key=${SECRET}`;
const ofResponse = async ({ response }) => [
  response.status,
  response.ok,
  response.headers.get("retry-after"),
  (await response.json()).error.code,
];

test.each([
  [
    "fetch",
    async (url) =>
      fail(Object.assign(new Error("No"), { response: await fetch(url + query, { headers }) })),
    ofResponse,
    [404, false, "7", "gone"],
  ],
  [
    "fetch, thrown as it is",
    async (url) => fail(await fetch(url + query, { headers })),
    (response) => [response instanceof Response, response.status],
    [true, 404],
  ],
  [
    "ky",
    (url) => ky(url + query, { headers }),
    async (error) => [error instanceof KyError, ...(await ofResponse(error))],
    [true, 404, false, "7", "gone"],
  ],
  [
    "got",
    (url) => got(url + query, { headers, responseType: "json" }),
    (error) => [
      error instanceof GotError,
      error.code,
      error.response.statusCode,
      error.response.body.error.code,
    ],
    [true, "ERR_NON_2XX_3XX_RESPONSE", 404, "gone"],
  ],
  [
    "got, with a body of text",
    (url) => got(url),
    (error) => JSON.parse(error.response.body).error.code,
    "gone",
  ],
  [
    "axios",
    (url) => axios.get(url + query, { headers, proxy: false }),
    (error) => [
      axios.isAxiosError(error) && error instanceof AxiosError && Boolean(error.request),
      error.response.status,
      error.response.headers["retry-after"],
      error.response.data.error.code,
    ],
    [true, 404, "7", "gone"],
  ],
  [
    "Stripe",
    (url) => {
      const { hostname: host, port } = new URL(url);
      return new Stripe(SECRET, {
        host,
        port,
        protocol: "http",
        telemetry: false,
      }).charges.retrieve("ch");
    },
    (error) => [
      error instanceof Stripe.errors.StripeInvalidRequestError,
      error instanceof Stripe.errors.StripeCardError,
      error.type,
      error.code,
      error.statusCode,
    ],
    [true, false, "StripeInvalidRequestError", "gone", 404],
  ],
  [
    "OpenAI",
    (baseURL) => new OpenAI({ apiKey: SECRET, baseURL }).models.retrieve("model"),
    (error) => [
      error instanceof OpenAI.APIError,
      error instanceof OpenAI.NotFoundError,
      error instanceof OpenAI.RateLimitError,
      error.status,
      error.code,
      error.headers.get("retry-after"),
    ],
    [true, true, false, 404, "gone", "7"],
  ],
])(
  "every run can test an error of %s, and no secret is stored",
  async (_, request, look, expected) => {
    const url = await api();
    expect(await seenOf(() => request(url), look)).toEqual(expected);
  },
);

const classOf = () => class NotFound extends Error {};

test("two classes of one name are told apart, in every run and in either order", async () => {
  const [Ours, Theirs] = [classOf(), classOf()];
  const thrown = () => fail(new Ours("Gone", { cause: new Theirs() }));
  expect(
    await seenOf(thrown, (error) => [
      [error instanceof Theirs, error instanceof Ours, error instanceof Theirs],
      [error.cause instanceof Theirs, error.cause instanceof Ours],
    ]),
  ).toEqual([
    [false, true, false],
    [true, false],
  ]);
});

test("getters, dates, marks and the name of its class are kept", async () => {
  const mark = Symbol.for("a library's error");
  class Limited extends RangeError {
    #status = 429;
    [mark] = true;
    until = new Date(5);
    original = new TypeError("inner");
    get status() {
      return this.#status;
    }
    isSoft() {
      return this.status < 500;
    }
  }
  expect(
    await seenOf(
      () => fail(new Limited("Slow down")),
      (error) => [
        [error.status, error.until, error.constructor.name, mark in error],
        [error.original instanceof TypeError, error instanceof RangeError],
        error instanceof Limited && error.isSoft(),
      ],
    ),
  ).toEqual([[429, new Date(5), "Limited", true], [true, true], true]);
});

test("a base class's method never answers in place of its subclass's", async () => {
  class PayError extends Error {
    isSoft() {
      return true;
    }
  }
  class Declined extends PayError {
    isSoft() {
      return false;
    }
  }
  const look = (error) => {
    expect(() => error instanceof PayError && error.isSoft()).toThrow("error instanceof Declined");
    return [error.constructor.name, error instanceof Declined && error.isSoft()];
  };
  expect(await seenOf(() => fail(new Declined()), look)).toEqual(["Declined", false]);
});

test("an abort and a failed parse pass the tests that people give them", async () => {
  const aborted = (error) => [error instanceof DOMException, error.name, error.code];
  expect(await seenOf(() => AbortSignal.abort().throwIfAborted(), aborted)).toEqual([
    true,
    "AbortError",
    20,
  ]);
  const invalid = (error) => [error instanceof z.ZodError, error.issues[0].path];
  expect(await seenOf(() => z.object({ n: z.number() }).parse({}), invalid)).toEqual([true, ["n"]]);
});

test("what is not stored of an error is missing in the first run too", async () => {
  const client = new (class Client {
    key = SECRET;
  })();
  const thrown = () => fail(Object.assign(new Error("No"), { client, password: SECRET }));
  expect(await seenOf(thrown, (error) => [error.client, error.password])).toEqual([
    undefined,
    undefined,
  ]);
});
