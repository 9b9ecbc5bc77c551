// What is run, and how many checks of each scenario must pass. docs/guarantees.md says what is not.

export const TASKS = {
  "tasks-lifecycle": 9,
  "tasks-capability-negotiation": 5,
  "tasks-wire-fields": 4,
  "tasks-request-state-removal": 3,
  "tasks-mrtr-input": 4,
  "tasks-request-headers": 5,
  "tasks-dispatch-and-envelope": 9,
  "tasks-required-task-error": 3,
  "tasks-mrtr-composition": 2,
};

const BOTH = {
  "tools-call-simple-text": 2,
  "tools-call-image": 2,
  "tools-call-audio": 2,
  "tools-call-embedded-resource": 2,
  "tools-call-mixed-content": 2,
  "tools-call-error": 2,
  "tools-call-with-progress": 2,
  "json-schema-2020-12": 8,
  "server-sse-multiple-streams": 1,
  "dns-rebinding-protection": 2,
};

export const GENERAL = {
  "2025-11-25": {
    ...BOTH,
    "server-initialize": 3,
    "server-session-lifecycle": 1,
    ping: 2,
    "tools-list": 3,
  },
  "2026-07-28": {
    ...BOTH,
    "server-stateless": 26,
    "tools-list": 4,
    caching: 6,
    "resources-list": 2,
    "sep-2164-resource-not-found": 4,
    "http-header-validation": 14,
    "http-custom-header-server-validation": 10,
    "input-required-result-basic-elicitation": 3,
    "input-required-result-request-state": 3,
    "input-required-result-multi-round": 4,
    "input-required-result-missing-input-response": 2,
    "input-required-result-result-type": 2,
    "input-required-result-unsupported-methods": 2,
    "input-required-result-tampered-state": 2,
    "input-required-result-ignore-extra-params": 2,
    "input-required-result-validate-input": 3,
  },
};

/** Single checks that need what no tool can do, in scenarios that otherwise fit. */
export const LEFT_OUT = [
  "sep-2549-prompts-list-caching-hints",
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
  "sep-2575-server-sends-tools-list-changed-on-subscription",
];
