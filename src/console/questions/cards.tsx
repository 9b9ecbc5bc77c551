// A page's questions, as the cards of a part that is marked `data-steady`.
import type { FC } from "hono/jsx";
import { headingOf } from "../../questions/heading.js";
import { isFormOf, QuestionForm, type Refused, refusalOf } from "../question-form.js";
import { TaskLink } from "../task-table.js";
import { Time } from "../time.js";
import type { Card, Cards } from "./read.js";
import { Arguments, Message } from "./text.js";

interface Props {
  cards: Cards;
  /** Where the forms are posted. */
  action: string;
  refused?: Refused;
}

/** The questions of a task and of its children, for the operator's page. */
export const TaskQuestions: FC<Props> = (props) => (
  <>
    <div id="questions" data-steady="No longer open">
      <CardList {...props} />
    </div>
    <MoreQuestions cards={props.cards} />
  </>
);

export const MoreQuestions: FC<{ cards: Cards }> = ({ cards }) =>
  cards.more ? (
    <p id="more-questions" class="muted">
      These are the oldest questions. More will show as they are answered.
    </p>
  ) : null;

export const CardList: FC<Props> = ({ cards, action, refused }) => (
  <>
    {refused && !cards.open.some((card) => isFormOf(card, refused.form)) && (
      <p id="refusal" class="problem" role="alert">
        {refused.problem}
      </p>
    )}
    {cards.open.map((card) => {
      const { heading, rest } = headingOf(card.question);
      const folds = { id: card.id, isRefresh: cards.isRefresh };
      return (
        <section
          id={card.id}
          class="question"
          data-settled-id={card.settledId}
          data-problem={refusalOf(card)}
        >
          <h2>{heading}</h2>
          <Origin card={card} cards={cards} />
          <QuestionForm {...{ action, card, refused }}>
            <Message text={rest} {...folds} />
            <Arguments value={card.question.arguments} {...folds} />
            {!card.whoCan && <Link link={card.question.link} root={cards.ownerRoot} />}
          </QuestionForm>
        </section>
      );
    })}
    {cards.settled.map(({ id, text }) => (
      <section id={id} data-settled={text} />
    ))}
  </>
);

const Origin: FC<{ card: Card; cards: Cards }> = ({
  card,
  cards: { taskId: pageId, taskBase },
}) => {
  const { taskId, tool, owner, askedAt, closesAt, parentStep, parentIndex } = card.question;
  const task =
    taskBase === undefined ? (
      <strong>{tool}</strong>
    ) : (
      <TaskLink base={taskBase} id={taskId} tool={tool} />
    );
  return (
    <p class="origin">
      {pageId === undefined ? (
        <>
          <strong>{owner}</strong> asked with {task}
        </>
      ) : (
        <>Asked{taskId !== pageId && <> by {task}</>}</>
      )}
      {taskId !== pageId && parentStep !== null && (
        <>
          , the child <code>{`${parentStep}[${parentIndex}]`}</code>,
        </>
      )}{" "}
      on <Time at={askedAt} />.
      {closesAt && (
        <>
          {" "}
          It closes on <Time at={closesAt} />.
        </>
      )}
      {card.summary && card.question.arguments === undefined && (
        <code class="summary">{card.summary}</code>
      )}
    </p>
  );
};

const Link: FC<{ link: string | undefined; root: string | undefined }> = ({ link, root }) => {
  if (link === undefined) return null;
  if (link.startsWith("/"))
    return root === undefined ? null : (
      <p>
        <a href={root + link}>Connect</a>
      </p>
    );
  return (
    <p>
      Open{" "}
      <a href={link} target="_blank" rel="noreferrer">
        {link}
      </a>
    </p>
  );
};
