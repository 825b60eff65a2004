// Calls to the daemon. `daemon` tells the shell when it is "here", "away", or has "refused" the token.

const LONGEST_WAIT_MS = 10_000;
const ANSWER_MS = 15_000;
const ACT_MS = 120_000; // an approved payment waits for a wallet
const UPLOAD_MS = 900_000; // a large file has to arrive, wait its turn and be parsed

export const daemon = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {string} message a sentence to show
   * @param {number} status 0 if the daemon did not answer
   * @param {any} [body]
   */
  constructor(message, status, body) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

/**
 * Gives the JSON answer, or throws ApiError.
 * @param {"GET" | "POST" | "PUT" | "DELETE"} method
 * @param {string} path under /api
 * @param {unknown} [body] a file goes as it is, and anything else as JSON
 * @returns {Promise<any>}
 */
export async function api(method, path, body) {
  return (await exchange(method, path, body)).answer;
}

/**
 * Tries a token without keeping it. Throws ApiError if the daemon cannot say.
 * @param {string} token
 */
export async function isAccepted(token) {
  try {
    await exchange("GET", "/login", undefined, "", token);
    return true;
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return false;
    throw error;
  }
}

/**
 * Shows what is at `path` now and whenever it changes, for as long as the tab is in view.
 * @param {string | (() => string)} path
 * @param {(answer: any) => void} show
 * @param {{everyMs?: number, onError?: (error: ApiError) => void}} [options] a daemon that is away is no error
 */
export function watch(path, show, { everyMs = 1000, onError } = {}) {
  let tag = "";
  let timer = 0;
  let turn = 0;
  let stopped = false;

  async function refresh() {
    clearTimeout(timer);
    if (stopped) return;
    const mine = ++turn; // an answer that a later one overtook is dropped
    const began = performance.now();
    try {
      const found = await exchange("GET", typeof path === "string" ? path : path(), undefined, tag);
      if (mine === turn && found.answer !== undefined) {
        tag = found.tag;
        show(found.answer);
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (mine === turn && error.status === 401) stop();
      if (mine === turn && error.status) {
        tag = "";
        onError?.(error);
      }
    } finally {
      // A busy daemon is asked less often.
      const waitMs = Math.max(everyMs, Math.min(4 * (performance.now() - began), LONGEST_WAIT_MS));
      if (mine === turn && !document.hidden) timer = setTimeout(refresh, waitMs);
    }
  }

  function stop() {
    stopped = true;
    turn++;
    clearTimeout(timer);
    document.removeEventListener("visibilitychange", refresh);
  }

  document.addEventListener("visibilitychange", refresh);
  refresh();
  return { refresh, stop };
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 * @param {string} [tag] of the answer that the caller has; if that still holds, the new one is undefined
 * @param {string} [token]
 */
async function exchange(method, path, body, tag, token = localStorage.getItem("token") ?? "") {
  const headers = new Headers({ Authorization: `Bearer ${token}` });
  const isFile = body instanceof Blob;
  if (body !== undefined) headers.set("Content-Type", isFile ? "application/octet-stream" : "application/json");
  if (tag) headers.set("If-None-Match", tag);
  const signal = AbortSignal.timeout(method === "GET" ? ANSWER_MS : isFile ? UPLOAD_MS : ACT_MS);
  const request = new Request(`/api${path}`, { method, headers, body: isFile ? body : JSON.stringify(body), signal });
  let response;
  let answer;
  try {
    response = await fetch(request);
    // What is not JSON is a proxy's error page.
    answer = response.status === 304 ? undefined : await response.json();
  } catch {
    daemon.dispatchEvent(new Event("away"));
    const doubt = method === "GET" ? "" : " Check whether it was done before you try again.";
    throw new ApiError(`The daemon did not answer.${doubt}`, 0);
  }
  daemon.dispatchEvent(new Event(response.status === 401 ? "refused" : "here"));
  if (response.status >= 400) throw new ApiError(answer.error ?? response.statusText, response.status, answer);
  return { answer, tag: response.headers.get("ETag") ?? "" };
}
