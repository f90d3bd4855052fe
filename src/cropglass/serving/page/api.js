// Calls to the server. Paths are relative, so the page also works behind a proxy's path prefix.

import { askForKey, storedKey } from "./key.js";

const PATIENCE = 3; // tries at a busy server

/** A refusal by the server, or (with status 0) a failure to reach it. */
export class Problem extends Error {
  constructor(status, { detail, remedy }) {
    super([detail, remedy].filter(Boolean).join(" "));
    this.status = status;
  }
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** A template tag that keeps each value inside its own segment of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/** Resolve to the reply as a Blob. Query values that are null or empty are left out. */
export async function fetchBlob(target, { query = {}, json, ...options } = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const url = given.length ? `${target}?${new URLSearchParams(given)}` : target;
  if (json) options.body = new Blob([JSON.stringify(json)], { type: "application/json" });

  for (let tries = 1; ; tries++) {
    const key = storedKey();
    const reply = await send(url, key, options);
    if (reply.status < 300) return reply.response;
    const problem = await problemIn(reply);
    if (reply.status === 401 || reply.status === 403) {
      // Without a key, the server's own words are meant for a programmer.
      const reason =
        key || reply.status === 403
          ? problem.message
          : "This server needs a key. Its operator can give you one.";
      if (key !== storedKey() || (await askForKey(reason))) continue;
      problem.message = reason;
    } else if (reply.getResponseHeader("Retry-After") && tries < PATIENCE) {
      await sleep(Number(reply.getResponseHeader("Retry-After")));
      continue;
    }
    throw problem;
  }
}

export async function fetchJson(target, options) {
  return JSON.parse(await (await fetchBlob(target, options)).text());
}

/** Give a function whose every call aborts the signal from the call before, so that the newest request wins. */
export function newest() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

/** Show a job's state every second until it ends, through restarts of the server and gaps in the signal. */
export async function follow(target, job, show) {
  show(job);
  while (job.state === "queued" || job.state === "running") {
    await sleep(1);
    try {
      job = await fetchJson(target);
      show(job);
    } catch (error) {
      if (!(error.status === 0 || error.status >= 500)) throw error;
    }
  }
  return job;
}

// XMLHttpRequest, because fetch cannot report an upload's progress.
function send(url, key, { body, method = body ? "POST" : "GET", signal, onProgress }) {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "blob";
    if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    request.onload = () => resolve(request);
    request.onabort = () => reject(signal?.reason);
    request.onerror = () =>
      reject(
        new Problem(0, {
          detail: "The server cannot be reached.",
          remedy: "Check the connection and try again.",
        }),
      );
    signal?.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}

async function problemIn(reply) {
  // A proxy's own error page is no problem document.
  const ours = reply.getResponseHeader("Content-Type")?.includes("json");
  const problem = ours
    ? JSON.parse(await reply.response.text())
    : { detail: `The server answered ${reply.status}.` };
  return new Problem(reply.status, problem);
}
