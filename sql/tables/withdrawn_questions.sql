comment on table taskledger.withdrawn_questions is
  'Questions that a handler stopped asking, as after a race. They are no longer in task_steps.';
comment on column taskledger.withdrawn_questions.task_id is 'The task that asked.';
comment on column taskledger.withdrawn_questions.name is 'The question''s name.';
comment on column taskledger.withdrawn_questions.first_name is
  'Its name before any answer to it was refused.';
comment on column taskledger.withdrawn_questions.root_id is
  'For a child''s question, the task whose client was asked.';
comment on column taskledger.withdrawn_questions.approvers is 'The scope of its approvers, if it had any.';
comment on column taskledger.withdrawn_questions.at is 'When it was withdrawn.';
