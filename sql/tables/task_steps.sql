comment on table taskledger.task_steps is
  'What a replay reads: a task''s stored steps, failures and waits.';
comment on column taskledger.task_steps.task_id is 'The task. Its steps are removed with it.';
comment on column taskledger.task_steps.kind is
  'step, failure (of a step), sleep, signal, question, message, children, or patch (a ctx.patched that was true). The others are bookkeeping: the defaults of the arguments; late, for a call that followed an await outside a step; repeat, for a step that gets a new idempotency key; began, for a call that has an undo; unheard, for a message that a receive took and the handler did not get, or the key of a wait that was withdrawn; tail, for an outcome after which the handler awaited something outside a step; and final, for one that a resume has kept from a task that succeeded, and that is never undone.';
comment on column taskledger.task_steps.name is 'The name that the handler gave it.';
comment on column taskledger.task_steps.state is
  'waiting, done, timed_out, or again: a failure whose step is to run again.';
comment on column taskledger.task_steps.message is 'What the status message says while it waits.';
comment on column taskledger.task_steps.request is 'The message and schema of a question.';
comment on column taskledger.task_steps.value is
  'The value of a step, signal or message, the answer to a question, the small result of a ctx.call, or the error of a failure.';
comment on column taskledger.task_steps.created_at is 'When it was first recorded.';
comment on column taskledger.task_steps.wake_at is 'When a sleep ends or a wait times out.';
comment on column taskledger.task_steps.settled_at is 'When it stopped waiting.';
comment on column taskledger.task_steps.seq is
  'Its place in the order in which the handler saw things settle. Null until it has seen it.';
comment on column taskledger.task_steps.tries is
  'On a failure, how many tries of its own retry budget the step has used.';
comment on column taskledger.task_steps.blamed is
  'The task ended on this failure. A resume runs it again, unless other calls followed it.';
comment on column taskledger.task_steps.settled_by is
  'Who answered the question, or sent the signal.';
comment on column taskledger.task_steps.approvers is
  'The scope that whoever answers the question needs.';
comment on column taskledger.task_steps.root_id is
  'On a child''s question, the task whose client is asked.';
comment on column taskledger.task_steps.children_left is
  'How many of its children have not finished.';
comment on column taskledger.task_steps.call_seq is
  'The seq that the next outcome had when the handler made the call. Null if that is its own seq, or if no run has called it, as for an early signal.';
comment on column taskledger.task_steps.optional is
  'A replay need not call it: an operator has let the task proceed, or an earlier release stored it without its order.';
comment on column taskledger.task_steps.inside is
  'The step whose function ran this one.';
comment on column taskledger.task_steps.next_calls is
  'The first calls that the handler made after it had got this failure.';
comment on column taskledger.task_steps.namesakes is
  'The classes that the handler tested this failure against, and that only share a name with its own.';
comment on column taskledger.task_steps.key is
  'The key that a ctx.waitFor gave. A signal sent with that key ends the wait.';
comment on column taskledger.task_steps.keyed_at is
  'When the wait for that key began. It does not get a signal that had expired by then.';
comment on column taskledger.task_steps.input_tokens is
  'For an agent''s model call, the tokens of its prompt. A resume does not copy them, so each is counted once.';
comment on column taskledger.task_steps.output_tokens is
  'For an agent''s model call, the tokens of its reply.';
comment on column taskledger.task_steps.started_at is
  'When the try began that ended at created_at. Null for a wait, and for a step that took under a millisecond. A transaction began at settled_at.';
comment on column taskledger.task_steps.later_tries is
  'On a failure, the start and the end of each further try that failed, for the latest 50.';
comment on column taskledger.task_steps.thrown_in is
  'The latest of the task''s runs whose handler threw this failure, or an error that it caused.';
