// How the page talks to firn. The names, inputs and results of its calls are those of the route table.
import { useCallback, useEffect, useState } from "preact/hooks";
import type * as v from "valibot";
import type { ROUTES } from "../routes.ts";

type Routes = typeof ROUTES;
type NameOf<Method> = {
  [Name in keyof Routes]: Routes[Name]["method"] extends Method ? Name : never;
}[keyof Routes];
export type Input<Name extends keyof Routes> = v.InferInput<Routes[Name]["input"]>;
export type Result<Name extends keyof Routes> = Awaited<ReturnType<Routes[Name]["handle"]>>;

export class ApiError extends Error {
  constructor(readonly code: string, message: string) {
    super(message);
  }
}

const TOKEN = `firn-token ${location.pathname}`;

/** Keeps the token for this browser's other tabs too. Without one, the page is signed out. */
export function setToken(token?: string): void {
  if (token) localStorage.setItem(TOKEN, token);
  else localStorage.removeItem(TOKEN);
}

/** Takes the token out of the address, so that it is not bookmarked or shared. */
export function adoptToken(): void {
  const token = new URLSearchParams(location.search).get("token");
  if (!token) return;
  setToken(token);
  history.replaceState(null, "", location.pathname + location.hash);
}

export function queryOf(values: object): string {
  const pairs = Object.entries(values).filter(([, value]) => value !== undefined);
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : "";
}

async function send(path: string, init: RequestInit): Promise<never> {
  const headers = {
    authorization: `Bearer ${localStorage.getItem(TOKEN)}`,
    "content-type": "application/json",
  };
  const body = await fetch(`api/${path}`, { ...init, headers }).then((response) =>
    response.json().then((json) => ({ ok: response.ok, json }))
  )
    .catch(() => {
      throw new ApiError("no-answer", "firn does not answer. Check that it is still running.");
    });
  if (body.ok) return body.json as never;
  throw new ApiError(body.json.error.code, body.json.error.message);
}

export function get<Name extends NameOf<"GET">>(
  name: Name,
  input: Input<Name>,
  signal?: AbortSignal,
): Promise<Result<Name>> {
  return send(name + queryOf(input), { signal });
}

export function post<Name extends NameOf<"POST">>(
  name: Name,
  input: Input<Name>,
  signal?: AbortSignal,
): Promise<Result<Name>> {
  return send(name, { method: "POST", body: JSON.stringify(input), signal });
}

export interface Loading<Data> {
  /** Stays while the same thing is loaded again, and if that fails. */
  data?: Data;
  error?: ApiError;
  reload(): void;
}

/** Loads something, and starts anew when `key` changes. A change of `version` only refreshes it. */
export function useLoad<Data>(
  key: unknown,
  load: (signal: AbortSignal) => Promise<Data>,
  version?: unknown,
): Loading<Data> {
  const id = JSON.stringify(key);
  const [state, setState] = useState<{ id?: string; data?: Data; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    load(stop.signal).then(
      (data) => stop.signal.aborted || setState({ id, data }),
      (error) => stop.signal.aborted || setState((old) => ({ ...old.id === id && old, id, error })),
    );
    return () => stop.abort();
  }, [id, version, round]);
  const reload = useCallback(() => setRound((round) => round + 1), []);
  return state.id === id ? { data: state.data, error: state.error, reload } : { reload };
}

export function useGet<Name extends NameOf<"GET">>(
  name: Name,
  input: Input<Name>,
  version?: unknown,
): Loading<Result<Name>> {
  return useLoad([name, input], (signal) => get(name, input, signal), version);
}

export interface ActionState {
  isBusy: boolean;
  error?: ApiError;
  run(work: () => Promise<unknown>): Promise<void>;
}

/** The state of a button or a form that sends something. */
export function useAction(): ActionState {
  const [state, setState] = useState<Omit<ActionState, "run">>({ isBusy: false });
  const run = async (work: () => Promise<unknown>): Promise<void> => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    setState({ isBusy: false, error: await work().then(() => undefined, (error) => error) });
  };
  return { ...state, run };
}
