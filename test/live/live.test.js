// The checklist's own tests. They give it the sandbox, also where they use its flags for a real subscription.
import { fileURLToPath } from 'node:url';
import { Sandbox } from '../sandbox/index.ts';
import { askQuestions, runChecklist } from './checklist.js';
import { hasPassed, reportOf } from './report.js';
import { simulatedAzure } from './sandbox.js';
import { Trial } from './trial.js';

const SCRIPT = fileURLToPath(new URL('run.js', import.meta.url));
const AGREEING = { say: () => {}, confirm: () => {} };

function withClusters(names) {
  const shared = {};
  beforeAll(async () => {
    shared.sandbox = await Sandbox.start();
    Object.assign(shared, await simulatedAzure(shared.sandbox, names));
  });
  afterAll(() => shared.sandbox?.stop());
  return shared;
}

/** What the subscription and a cluster hold, without what AKS keeps in a node group. */
async function inventory({ sandbox, target }, context) {
  const { azure, host } = sandbox;
  const ids = async (path) => {
    const { body } = await azure.call('admin', 'GET', `/subscriptions/${azure.subscriptionID}/${path}`);
    return body.value.map(({ id }) => id).filter((id) => !id.includes('/MC_'));
  };
  const kinds = 'namespaces,customresourcedefinitions,mutatingwebhookconfigurations,clusterrolebindings';
  const { stdout } = await host.run('kubectl', ['--context', context, 'get', kinds, '-o', 'name'], { env: target.env });
  return {
    groups: await ids('resourceGroups'),
    roles: await ids('providers/Microsoft.Authorization/roleDefinitions'),
    assignments: await ids('providers/Microsoft.Authorization/roleAssignments'),
    objects: stdout.split('\n'),
  };
}

describe('the checklist', () => {
  const shared = withClusters(['blue', 'green']);

  test('confirms every step in the sandbox, and leaves nothing behind', async () => {
    const before = await inventory(shared, 'green');
    const result = await runChecklist(shared.target, shared.options, AGREEING);
    expect(reportOf(result)).toMatch(/Azure is simulated.*Nothing is left\.\s+Passed: 17 of 17 steps/s);
    expect(await inventory(shared, 'green')).toEqual(before);
  }, 600_000);
});

describe('the checklist, with one cluster,', () => {
  const shared = withClusters(['blue']);

  test('takes every step that needs no other, and times a slow role assignment', async () => {
    const { sandbox, target, options } = shared;
    const before = await inventory(shared, 'blue');
    sandbox.azure.settings.propagationMs = 6000;
    const say = (text) => text.startsWith('Ask for your own') && (sandbox.azure.settings.propagationMs = 0);
    const report = reportOf(await runChecklist(target, options, { ...AGREEING, say }));

    expect(report).toMatch(/Nothing is left\.\s+Passed: 14 of 17 steps went as expected, and 3 did not run/);
    expect(report.match(/It needs --[\w-]+/g)).toEqual(
      ['green', 'green', 'delete-blue'].map((it) => `It needs --${it}`),
    );
    const [, seconds, refusals] = /new role assignment.*\s+At most (\d+) s.*: (\d+)\./.exec(report).map(Number);
    expect(seconds).toBeGreaterThanOrEqual(6);
    expect(refusals).toBeGreaterThan(0);
    expect(await inventory(shared, 'blue')).toEqual(before);
  }, 600_000);
});

describe('the checklist, with both clusters kept,', () => {
  const shared = withClusters(['blue', 'green']);

  /** Runs the script as for a real subscription, with no terminal. It must refuse, and write nothing. */
  async function refusalOf(changes, ...flags) {
    const { sandbox, target } = shared;
    const { blue, green, group, image } = { ...shared.options, ...changes };
    const other = green ? ['--green', `${green.context}=${green.id}`] : [];
    const args = [
      SCRIPT,
      '--blue',
      `${blue.context}=${blue.id}`,
      ...other,
      ...flags,
      '--group',
      group,
      '--image',
      image,
      '--endpoint',
      target.endpoint,
    ];
    const start = sandbox.azure.requests.length;
    const { status, stderr } = await sandbox.host.run(process.execPath, args, { env: target.env, allowFailure: true });
    expect({ status, writes: sandbox.azure.requests.slice(start).filter(({ write }) => write) }).toEqual({
      status: 1,
      writes: [],
    });
    return stderr;
  }

  test('does nothing until it is told where to run', async () => {
    const { sandbox, target } = shared;
    const { status, stderr } = await sandbox.host.run(process.execPath, [SCRIPT], {
      env: target.env,
      allowFailure: true,
    });
    expect(status).toBe(1);
    expect(stderr).toContain('Give --sandbox, or for a real subscription --blue, --group, --image.');
  });

  test('shows its plan, which deletes no cluster unasked, and waits for consent', async () => {
    const said = await refusalOf({});
    expect(said).toMatch(/This will:.*Create the resource group scratch.*Nothing was changed/s);
    expect(said).not.toContain('DELETE');
  });

  test('with no green, plans no step for it, and refuses to delete blue', async () => {
    const said = await refusalOf({ green: undefined });
    expect(said).toMatch(/This will:.*Nothing was changed/s);
    expect(said).not.toContain('green');
    expect(await refusalOf({ green: undefined }, '--delete-blue')).toContain('--delete-blue needs --green');
  });

  test('refuses a group that exists', async () => {
    shared.sandbox.azure.createGroup('precious');
    expect(await refusalOf({ group: 'precious' })).toContain('The resource group precious exists');
  });

  test('refuses a context that leads to another cluster than its id', async () => {
    const blue = { ...shared.options.blue, context: 'green' };
    expect(await refusalOf({ blue })).toContain(`The context green is not the cluster ${blue.id}`);
  });

  test('refuses a cluster that has reserved-ip', async () => {
    const { sandbox, target } = shared;
    const crd = ['--context', 'green', '--filename', fileURLToPath(new URL('../../crds', import.meta.url))];
    await sandbox.host.run('kubectl', ['create', ...crd], { env: target.env });
    const said = await refusalOf({}).finally(() =>
      sandbox.host.run('kubectl', ['delete', ...crd], { env: target.env }),
    );
    expect(said).toContain("green has reserved-ip's CRD");
  });

  test.each([
    [true, 'Yes: it answered 412.'],
    [false, expect.stringMatching(/^No: it answered 20/)],
  ])('tells whether Azure honours preconditions (%s)', async (honoured, answer) => {
    const { azure } = shared.sandbox;
    Object.assign(azure.settings, { honourIfNoneMatch: honoured, honourIfMatchOnPatchAndDelete: honoured });
    const trial = new Trial(shared.target, { ...shared.options, group: `spares-${honoured}` });
    trial.facts.location = azure.createGroup(trial.options.group).location;
    const [creation, deletion] = await askQuestions(trial);
    expect([creation.note, deletion.note]).toEqual([answer, answer]);
  });

  test.each([
    [{ locksTravel: true }, [/^Yes/, /both passed/, /^Yes/, /^Yes/, /^\d+ s/]],
    [{ frontendFollowsMove: false }, [/^Yes/, /both passed/, /^No/, /^No/, /^\d+ s/]],
    [{ attachedIPsMove: false }, [/^No.*CannotMoveResource/, /both passed/, /^No/, /detached first/, /^\d+ s/]],
    [{ moveFails: true }, [/^No/, /^No: it passed/, /move failed/, /move failed/, /move failed/]],
  ])('tells what a move does when Azure has %j', async (settings, answers) => {
    const { azure } = shared.sandbox;
    const before = { ...azure.settings };
    Object.assign(azure.settings, settings);
    const trial = new Trial(shared.target, { ...shared.options, group: `spares-${Object.keys(settings)}` });
    trial.facts.location = azure.createGroup(trial.options.group).location;
    const results = await askQuestions(trial).finally(() => Object.assign(azure.settings, before));
    const first = results.findIndex(({ asks }) => asks.includes('attached IP move'));
    expect(results.slice(first, first + 5).map(({ note }) => note)).toEqual(
      answers.map((answer) => expect.stringMatching(answer)),
    );
  });

  test('reports a step that fails, and cleans up a served address when it is interrupted', async () => {
    const { azure } = shared.sandbox;
    const before = await inventory(shared, 'blue');
    const controller = new AbortController();
    azure.fault({
      when: ({ method, kind }) => method === 'DELETE' && kind === 'ip',
      then: { status: 409, code: 'Odd' },
    });
    const say = (text) => text.startsWith('Add a tag') && controller.abort();
    const result = await runChecklist(shared.target, shared.options, {
      ...AGREEING,
      say,
      interruption: () => controller.signal,
    });

    expect(result.steps.slice(3, 7)).toMatchObject([
      { outcome: 'passed' },
      { outcome: 'FAILED', note: expect.stringContaining('Azure answered 409 Odd.') },
      { outcome: 'FAILED', note: 'Interrupted.' },
      { outcome: 'not run' },
    ]);
    expect([hasPassed(result), result.left]).toEqual([false, []]);
    expect(await inventory(shared, 'blue')).toEqual(before);
  }, 400_000);
});
