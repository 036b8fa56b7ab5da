const API_VERSIONS = [
  [/\/Microsoft\.Authorization\/locks/i, '2020-05-01'],
  [/\/Microsoft\.Authorization\//i, '2022-04-01'],
  [/\/Microsoft\.ContainerService\//i, '2025-07-01'],
  [/\/Microsoft\.Insights\//i, '2015-04-01'],
  [/\/Microsoft\.ManagedIdentity\//i, '2023-01-31'],
  [/\/Microsoft\.Network\//i, '2025-05-01'],
  [/./, '2021-04-01'],
];

/** Resource Manager with no SDK in between, because some checks are about a header or a status code. */
export class Arm {
  #send;

  /** `send(method, pathAndQuery, body, headers)` gives `{ status, headers, body }`. */
  constructor(send) {
    this.#send = send;
  }

  /** Gives Azure's answer, whatever its status. */
  attempt(method, id, { body, headers, filter } = {}) {
    const [, version] = API_VERSIONS.find(([pattern]) => pattern.test(id));
    const query = `api-version=${version}${filter ? `&$filter=${encodeURIComponent(filter)}` : ''}`;
    return this.#send(method, `${id}?${query}`, body, headers);
  }

  async request(method, id, options) {
    return bodyOf(await this.attempt(method, id, options), `${method} ${id}`);
  }

  /** Undefined for what does not exist. */
  async get(id) {
    const answer = await this.attempt('GET', id);
    return answer.status === 404 ? undefined : bodyOf(answer, `GET ${id}`);
  }

  /** Reads a link from an earlier answer, and gives Azure's answer whatever its status. */
  follow(link) {
    const { pathname, search } = new URL(link);
    return this.#send('GET', pathname + search);
  }

  async list(id, filter) {
    let page = await this.request('GET', id, { filter });
    const rows = [...page.value];
    while (page.nextLink) {
      page = bodyOf(await this.follow(page.nextLink), `GET ${id}`);
      rows.push(...page.value);
    }
    return rows;
  }
}

export function bodyOf({ status, body }, what) {
  if (status < 300) return body;
  throw new Error(`${what} answered ${status} ${body?.error?.code ?? ''}: ${body?.error?.message ?? 'no message'}`);
}
