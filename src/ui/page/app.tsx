// The page, which runs in the browser. This file is its shell: the menu, and the screen that the address names.
//
//   screens.ts    the list of screens, which are in screens/     api.ts       calls to the routes
//   components/   what several screens use                       address.ts   links between screens
//   styles/       all files there are joined, by name            shared.ts    the session and the live jobs
//
// Of the rest of firn it imports only types, and the words of base/text.ts.
/// <reference path="./browser.d.ts" />
import { render, type VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { PageSession } from "../routes/session.ts";
import { linkTo, useAddress } from "./address.ts";
import { adoptToken, type ApiError, post, setToken, useGet } from "./api.ts";
import { Icon } from "./components/icon.tsx";
import { Banner, Loaded } from "./components/states.tsx";
import { type Screen, SCREENS } from "./screens.ts";
import { SignIn } from "./screens/sign_in.tsx";
import { SharedContext, useShared } from "./shared.ts";

const BUSY_POLL_MS = 700;
const IDLE_POLL_MS = 4000;

function offeredIn(session: PageSession): Screen[] {
  return SCREENS.filter(({ isOffered }) => isOffered?.(session) ?? true);
}

function JobCount(): VNode | null {
  const { jobs } = useShared();
  if (jobs.length === 0) return null;
  const needsYou = jobs.some(({ state }) => ["asking", "locked", "failed"].includes(state));
  return <span class={needsYou ? "count warn" : "count"}>{jobs.length}</span>;
}

function Shell({ trouble }: { trouble?: ApiError }): VNode {
  const { session, refresh } = useShared();
  const address = useAddress();
  const offered = offeredIn(session);
  const screen = offered.find(({ name }) => name === address.screen) ?? offered[0];
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = `${screen.title} · firn on ${session.host}`;
    main.current!.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [screen]);
  const signOut = (): Promise<void> => post("sign-out", {}).then(() => setToken()).finally(refresh);
  return (
    <div class="shell">
      <header class="side">
        <a class="brand" href="#/">
          <img src="icon.svg" alt="" />
          <span>
            firn<small>{session.host}</small>
          </span>
        </a>
        <nav aria-label="Main">
          {offered.map(({ name, title, icon }) => (
            <a key={name} href={linkTo(name)} aria-current={name === screen.name ? "page" : undefined}>
              <Icon name={icon} />
              {title}
              {name === "jobs" && <JobCount />}
            </a>
          ))}
        </nav>
        <footer>
          {session.hasPassword && <button type="button" class="quiet" onClick={signOut}>Sign out</button>}
          <small>Version {session.version}</small>
        </footer>
      </header>
      <main ref={main} tabIndex={-1}>
        {trouble && <Banner tone="bad">{trouble.message}</Banner>}
        {session.configProblem && (
          <Banner tone="bad" title="The config file cannot be used">{session.configProblem}</Banner>
        )}
        <screen.View params={address.params} />
      </main>
    </div>
  );
}

function App(): VNode {
  const [changes, setChanges] = useState(0);
  const live = useGet("jobs", {}, changes);
  const { jobs = [], news } = live.data ?? {};
  const version = `${changes} ${news} ${live.error?.code}`;
  const session = useGet("session", {}, version);
  useEffect(() => {
    const isBusy = jobs.some(({ state }) => state === "running" || state === "stopping");
    const look = (): unknown => document.hidden || live.reload();
    const timer = setTimeout(look, isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);
    document.addEventListener("visibilitychange", look);
    return () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", look);
    };
  }, [live.data, live.error]);
  const refresh = (): void => setChanges((count) => count + 1);
  const refusal = session.error?.code;
  if (refusal === "needs-token" || refusal === "needs-password") {
    return <SignIn hasPassword={refusal === "needs-password"} onDone={refresh} />;
  }
  // Until the news is in, each screen would load twice.
  if (!session.data || !(live.data || live.error)) {
    return (
      <main class="alone">
        <Loaded from={session}>{() => null}</Loaded>
      </main>
    );
  }
  return (
    <SharedContext.Provider
      value={{
        session: session.data,
        canSetUp: offeredIn(session.data).some(({ name }) => name === "setup"),
        jobs,
        version,
        refresh,
      }}
    >
      <Shell trouble={live.error?.code === "no-answer" ? live.error : undefined} />
    </SharedContext.Provider>
  );
}

adoptToken();
render(<App />, document.body.appendChild(document.createElement("div")));
