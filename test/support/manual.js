// Follows a page of the manual as a person would: it types each `sh` block, and compares the `text` block after it.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { kubeconfigFor } from '../sandbox/kube/kubeconfig.ts';
import { simulatedAz } from './simulated-az.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

const ASK_THE_TEST = `const [url, ...words] = process.argv.slice(1);
const answer = await fetch(url, { method: 'POST', body: JSON.stringify(words) });
console.log(await answer.text());
process.exitCode = answer.ok ? 0 : 1;`;

/** All that differs from what the page says. The packaging tests run the real `npm install`. */
const PRELUDE = `set -eao pipefail; exec 2>&1; cd ~/checkout; . ~/variables
npm() { :; }
az() { "$NODE" --input-type=module --eval "$ASK" "$TEST" az "$@"; }
helm() { "$NODE" --input-type=module --eval "$ASK" "$TEST" helm "$@"; }
reserved-ip() {
  if [ "$1" = adopt ]; then set -- "$@" --yes --settle 1; fi
  "$NODE" "$PROGRAM" "$@" --endpoint "$ENDPOINT"
}`;

function stepsOf(page, heading) {
  const sections = readFileSync(join(ROOT, 'docs', page), 'utf8').split(/^## /m);
  const text = sections.filter((it) => !heading || it.startsWith(`${heading}\n`)).join('');
  const blocks = [...text.matchAll(/^```(sh|text|yaml)\n(.*?)^```$/gms)].map(([, kind, body]) => ({ kind, body }));
  const steps = blocks.flatMap(({ kind, body }, index) => {
    const next = blocks[index + 1];
    return kind === 'sh' ? { commands: body, shown: next?.kind === 'text' ? next.body : '' } : [];
  });
  assert.ok(steps.length > 0, `${page} has no commands under ${heading}.`);
  return steps;
}

/** Ids, addresses, times and line breaks differ from run to run. */
const essenceOf = (text) =>
  text
    .replace(/\b[0-9a-f-]{32,}\b|\b\d+(\.\d+){3}\b|\b[\d.]+ ?(s|ms|min)\b/g, '#')
    .replace(/\s+/g, ' ')
    .trim();

/** A person with a checkout, a shell that keeps its variables, and the Owner's login to one sandbox. */
export class Reader {
  #sandbox;
  #server;
  #az;
  #clusters = [];

  /** `clusterOptions` are those of each cluster that `az aks create` makes. */
  static async start(sandbox, clusterOptions = {}) {
    const reader = new Reader(sandbox, clusterOptions);
    await once(reader.#server.listen(0, '127.0.0.1').unref(), 'listening');
    return reader;
  }

  constructor(sandbox, clusterOptions) {
    this.#sandbox = sandbox;
    this.#az = simulatedAz(this, sandbox, clusterOptions);
    this.#server = createServer((request, response) => {
      json(request)
        .then(([program, ...args]) => (program === 'az' ? this.#az(args) : this.#helm(args)))
        .then(
          (output) => response.end(output),
          (error) => response.writeHead(500).end(error.stack),
        );
    });
    sandbox.host.write('variables', '');
    mkdirSync(this.path('checkout'));
    for (const name of ['charts', 'Dockerfile']) symlinkSync(join(ROOT, name), this.path(`checkout/${name}`));
  }

  /** The one of the current context. */
  get cluster() {
    return this.#clusters[0];
  }

  path(name) {
    return join(this.#sandbox.directory, name);
  }

  clusterNamed(name) {
    return this.#clusters.find((it) => it.name === name && it.running);
  }

  /** Adds the cluster to the kubeconfig, as its current context. */
  use(cluster) {
    this.#clusters = [cluster, ...this.#clusters.filter((it) => it !== cluster && it.running)];
    this.#sandbox.host.write('kubeconfig', kubeconfigFor(this.#clusters.map(({ context }) => context)));
  }

  /** Takes the steps of the page, or of one section. In what the page shows, a line of `...` stands for any output. */
  async follow(page, heading) {
    for (const { commands, shown } of stepsOf(page, heading)) {
      const output = await this.type(commands);
      for (const part of shown.split(/^ *\.\.\.$/m)) {
        const message = `${page} shows:\n${part}\nBut the output of:\n${commands}\nis:\n${output}`;
        assert.ok(essenceOf(output).includes(essenceOf(part)), message);
      }
    }
  }

  /** Gives what the commands print. It fails if one of them does. */
  async type(commands) {
    const keep = [...commands.matchAll(/^(\w+)=/gm)].map(([, name]) => `declare -p ${name} >> ~/variables`);
    const env = {
      KUBECONFIG: this.path('kubeconfig'),
      ENDPOINT: this.#sandbox.azure.url,
      ASK: ASK_THE_TEST,
      TEST: `http://127.0.0.1:${this.#server.address().port}`,
    };
    return (await this.#sandbox.shell([PRELUDE, commands, ...keep].join('\n'), { env })).stdout;
  }

  /** Real Helm gets the page's arguments. No Pod runs, so the sandbox starts the operator, and waits in place of Helm. */
  async #helm(args) {
    const deploy = ({ bindAddress, webhook, replicas }) => {
      const file = this.cluster.write(`${randomUUID()}.json`, JSON.stringify({ bindAddress, webhook, replicas }));
      const words = [...args.filter((it) => it !== '--wait'), '--values', file];
      return this.type(`command helm ${words.map((it) => `'${it}'`).join(' ')}`);
    };
    await this.cluster.install({ setup: false, deploy });
  }
}
