// The page's place is in the address, as in `#/browse?path=2019`, so that Back, reloads and bookmarks work.
import { useEffect, useState } from "preact/hooks";
import { queryOf } from "./api.ts";

export type Params = Record<string, string | undefined>;

export function linkTo(screen: string, params: Params = {}): string {
  return `#/${screen}${queryOf(params)}`;
}

export function goTo(screen: string, params?: Params): void {
  location.hash = linkTo(screen, params);
}

export function useAddress(): { screen: string; params: Params } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [, screen = "", query] = /^#\/([^?]*)(.*)$/.exec(hash) ?? [];
  return { screen, params: Object.fromEntries(new URLSearchParams(query)) };
}
