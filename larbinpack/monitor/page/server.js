// Requests to the status server.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem("token");

export async function ask(path, { seconds = 300, ...options } = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(1000 * seconds), ...options });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(response.status, answer.error);
  return answer;
}

export const get = (path, query) => ask(`${path}?${new URLSearchParams(query)}`);
export const post = (path, body) => ask(path, { method: "POST", body: JSON.stringify(body ?? {}) });
export const explain = (error) => (error instanceof Refusal ? error.message : "The crawl does not answer.");
