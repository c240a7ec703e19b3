// What awaits a decision, what runs now, and the history.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ShownRun } from "../../routes/jobs.ts";
import { linkTo, type Params } from "../address.ts";
import { get, useLoad } from "../api.ts";
import { Icon } from "../components/icon.tsx";
import { JobCard, jobTitle, RESULTS } from "../components/job.tsx";
import { Badge, Banner, Empty, Loaded, Message } from "../components/states.tsx";
import { useShared } from "../shared.ts";
import { capitalized, dateAndTime, formatCount, formatDuration, fromNow, plural } from "../words.ts";

const FIRST_RUNS = 50;
const MOST_RUNS = 1000;

function RunRow({ run, isOpen }: { run: ShownRun; isOpen: boolean }): VNode {
  const { started, finished, error, warnings, warningCount, achievement, summary } = run;
  const [words, tone] = RESULTS[run.result];
  const gist = [
    capitalized(achievement) || (run.result !== "interrupted" && error),
    warningCount > 0 && plural(warningCount, "warning"),
  ];
  return (
    <details class="run" open={isOpen}>
      <summary>
        <Icon name="right" />
        <span class="grow">
          <strong>{jobTitle(run)}</strong>
          <small>{gist.filter(Boolean).join(" · ")}</small>
        </span>
        <Badge tone={tone}>{words}</Badge>
        <time class="muted" title={dateAndTime(started)}>{fromNow(started)}</time>
      </summary>
      <div class="stack">
        {error && run.result !== "interrupted" && (
          <Banner tone={tone === "bad" ? "bad" : "warn"}>{error}</Banner>
        )}
        <dl class="facts">
          <div>
            <dt>Started</dt>
            <dd>{dateAndTime(started)}</dd>
          </div>
          {finished !== null && (
            <div>
              <dt>Took</dt>
              <dd>{formatDuration(finished - started)}</dd>
            </div>
          )}
          <div>
            <dt>Repository</dt>
            <dd>{run.repository}</dd>
          </div>
          {summary.target && (
            <div>
              <dt>Restored into</dt>
              <dd>{summary.target}</dd>
            </div>
          )}
        </dl>
        {warningCount > 0 && (
          <ul class="messages">
            {warnings.map((warning, at) => (
              <li key={at}>
                <Message text={warning} />
              </li>
            ))}
            {warningCount > warnings.length && (
              <li>{formatCount(warningCount - warnings.length)} more are in firn's log.</li>
            )}
          </ul>
        )}
      </div>
    </details>
  );
}

export function JobsScreen({ params: { name } }: { params: Params }): VNode {
  const { jobs, version } = useShared();
  const [limit, setLimit] = useState(FIRST_RUNS);
  const history = useLoad(
    name ?? null,
    (signal) => get("history", { limit: String(limit), name }, signal),
    `${version} ${limit}`,
  );
  // A run of this page is shown above, with its progress.
  const isLive = (run: ShownRun): boolean =>
    run.result === "running" &&
    jobs.some(({ command, repository }) => command === run.command && repository === run.repository);
  return (
    <>
      <h1>Jobs</h1>
      {jobs.map((job) => <JobCard key={job.id} job={job} />)}
      <div class="row spread">
        <h2>History{name && ` of ${name}`}</h2>
        {name && <a href={linkTo("jobs")}>Show all</a>}
      </div>
      <Loaded from={history}>
        {({ runs }) => {
          const past = runs.filter((run) => !isLive(run));
          return (
            <>
              <div class="card flush">
                {past.map((run) => (
                  <RunRow
                    key={run.id}
                    run={run}
                    isOpen={run.id === runs[0].id && !jobs.some(({ error }) => error === run.error) &&
                      run.result !== "success" && run.result !== "offline"}
                  />
                ))}
                {past.length === 0 && (
                  <Empty icon="jobs" title="Nothing has run yet">
                    <p>Backups, restores, checks and prunes on this machine will be listed here.</p>
                  </Empty>
                )}
              </div>
              {runs.length >= limit && limit < MOST_RUNS && (
                <button
                  type="button"
                  class="centered"
                  onClick={() => setLimit(Math.min(limit * 4, MOST_RUNS))}
                >
                  Show older runs
                </button>
              )}
            </>
          );
        }}
      </Loaded>
    </>
  );
}
