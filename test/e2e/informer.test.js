import { jest } from '@jest/globals';
import { Informer } from '../../src/kube/informer.ts';
import { CONFIG_MAPS, resource } from '../../src/kube/resources.ts';
import { until } from '../sandbox/index.ts';
import { installFleetKind } from '../support/foreign-kinds.js';
import { clientOf, sharedControlPlane } from '../support/control-plane.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedControlPlane();

let namespace, client, stop;
beforeEach(async () => {
  ({ namespace } = await Tenant.create(shared.cluster));
  client = clientOf(shared.cluster);
  stop = new AbortController();
});
afterEach(() => stop.abort());

const key = (name) => `${namespace}/${name}`;
const create = (name, value = '1', labels = {}) =>
  shared.api.create({ kind: 'ConfigMap', metadata: { namespace, name, labels }, data: { value } });
const change = (name, value) => shared.api.patch('ConfigMap', key(name), { data: { value } });
const remove = (name) => shared.api.delete('ConfigMap', key(name));
const namesOf = (objects) => objects.map(({ metadata }) => metadata.name).sort();
const valueOf = (object) => object?.data.value ?? 'none';

/** A synced informer on the test's namespace, and each change that it has told of since, as `name before>after`. */
async function follow({ selection, ...options } = {}) {
  const informer = new Informer(client, CONFIG_MAPS, { ...options, selection: { namespace, ...selection } });
  await informer.start(stop.signal);
  const changes = [];
  const note = (before, after) =>
    changes.push(`${(after ?? before).metadata.name} ${valueOf(before)}>${valueOf(after)}`);
  informer.onChange(note, stop.signal);
  return { informer, changes };
}

/** A watch keeps the order of events, so once a new object has arrived, so has all that came before it. */
async function caughtUp(informer, labels) {
  await create('last', '1', labels);
  await until(() => informer.get(key('last')));
}

describe('the first list', () => {
  test('is whole when start resolves, however many pages it takes', async () => {
    const names = Array.from({ length: 510 }, (_, index) => `item-${index}`);
    await Promise.all(names.map((name) => create(name)));
    const send = jest.spyOn(client.connection, 'send');
    const { informer } = await follow();
    expect(namesOf(informer.all())).toEqual(names.sort());
    expect(send.mock.calls.filter(([{ path }]) => path.includes('continue='))).toHaveLength(1);
  });

  test('waits for an API server that cannot be reached yet', async () => {
    await create('a');
    const send = jest.spyOn(client.connection, 'send');
    let following;
    await shared.cluster.dropWatches({
      whileAway: () => {
        following = follow();
        return until(() => send.mock.calls.length > 1);
      },
    });
    expect(namesOf((await following).informer.all())).toEqual(['a']);
  });
});

describe('the watch', () => {
  test('tells of each addition, change and deletion in order, and keeps the index', async () => {
    await create('a');
    const { informer, changes } = await follow({ index: ({ data }) => [data.value] });
    await create('b');
    await change('a', '2');
    await remove('b');
    await caughtUp(informer);
    expect(changes).toEqual(['b none>1', 'a 1>2', 'b 1>none', 'last none>1']);
    expect([namesOf(informer.find('1')), namesOf(informer.find('2'))]).toEqual([['last'], ['a']]);
  });

  test('follows objects into the selection and out of it', async () => {
    const wanted = { wanted: 'yes' };
    await Promise.all([create('leaves', '1', wanted), create('joins')]);
    const { informer, changes } = await follow({ selection: { labelSelector: 'wanted' } });
    await shared.api.patch('ConfigMap', key('leaves'), { metadata: { labels: null } });
    await shared.api.patch('ConfigMap', key('joins'), { metadata: { labels: wanted } });
    await caughtUp(informer, wanted);
    expect(changes).toEqual(['leaves 1>none', 'joins none>1', 'last none>1']);
  });

  test('goes on when a listener throws, and so do the other listeners', async () => {
    const { informer } = await follow();
    const [broken, sound] = [jest.fn(() => JSON.parse('')), jest.fn()];
    for (const listener of [broken, sound]) informer.onChange(listener, stop.signal);
    await create('a');
    await caughtUp(informer);
    expect(broken.mock.results.map(({ type }) => type)).toEqual(['throw', 'throw']);
    expect(sound).toHaveBeenCalledTimes(2);
  });

  test('keeps its contents when it is dropped, and resumes where it was with no new list', async () => {
    await create('a');
    const { informer, changes } = await follow();
    const [pages, watch] = ['pages', 'watch'].map((method) => jest.spyOn(client, method));
    await shared.cluster.dropWatches({
      whileAway: async () => {
        await change('a', '2');
        await change('a', '3');
        await until(() => watch.mock.calls.length > 1);
        expect(valueOf(informer.get(key('a')))).toBe('1');
      },
    });
    await caughtUp(informer);
    expect(changes).toEqual(['a 1>2', 'a 2>3', 'last none>1']);
    expect(pages).not.toHaveBeenCalled();
  });

  test('lists again when its resourceVersion has expired, and tells only of the differences', async () => {
    await Promise.all(['changed', 'deleted', 'same'].map((name) => create(name)));
    const { informer, changes } = await follow();
    const pages = jest.spyOn(client, 'pages');
    await shared.cluster.expireWatches({
      whileAway: () => Promise.all([create('added'), change('changed', '2'), remove('deleted')]),
    });
    await caughtUp(informer);
    expect(pages).toHaveBeenCalled();
    expect(changes.sort()).toEqual(['added none>1', 'changed 1>2', 'deleted 1>none', 'last none>1']);
  });
});

test('an optional kind is empty while its CRD is missing, and followed while it is there', async () => {
  const informer = new Informer(client, resource('agones.dev/v1', 'Fleet', 'fleets'), { optional: true });
  await informer.start(stop.signal);
  expect([informer.installed, informer.all()]).toEqual([false, []]);

  await installFleetKind(shared.api);
  await shared.api.create({ kind: 'Fleet', metadata: { namespace, name: 'game' } });
  await until(() => informer.get(key('game')));
  expect(informer.installed).toBe(true);

  await shared.api.delete('CustomResourceDefinition', 'fleets.agones.dev');
  await until(() => !informer.installed);
  expect(informer.all()).toEqual([]);
});

test('a kind that is not optional is never taken for empty while its CRD is missing', async () => {
  const pages = jest.spyOn(client, 'pages');
  const synced = jest.fn();
  void new Informer(client, resource('example.com/v1', 'Absent', 'absents')).start(stop.signal).then(synced);
  await until(() => pages.mock.calls.length > 1);
  expect(synced).not.toHaveBeenCalled();
});

describe('trimming', () => {
  test('drops managedFields, from the list and from the watch', async () => {
    expect((await create('listed')).metadata).toHaveProperty('managedFields');
    const { informer } = await follow();
    await caughtUp(informer);
    expect(informer.all().map(({ metadata }) => 'managedFields' in metadata)).toEqual([false, false]);
  });

  test('keeps only what trim gives, and forgets an object for which it gives nothing', async () => {
    await Promise.all([create('a'), create('b', 'dull')]);
    const trim = ({ metadata, data }) => (data.value === 'dull' ? undefined : { metadata, data });
    const { informer, changes } = await follow({ trim });
    expect(namesOf(informer.all())).toEqual(['a']);

    await change('a', 'dull');
    await change('b', '2');
    await caughtUp(informer);
    expect(changes).toEqual(['a 1>none', 'b none>2', 'last none>1']);
    expect(Object.keys(informer.get(key('b')))).toEqual(['metadata', 'data']);
  });
});

describe('accept', () => {
  test('takes in a write at once, and the events that lag behind it do not undo it', async () => {
    await create('a');
    const { informer, changes } = await follow();
    await shared.cluster.dropWatches({
      whileAway: async () => {
        await change('a', '2');
        informer.accept(await change('a', '3'));
        expect(changes).toEqual(['a 1>3']);
      },
    });
    await caughtUp(informer);
    expect(changes).toEqual(['a 1>3', 'last none>1']);
  });

  test('ignores an answer that is older than what it has', async () => {
    const first = await create('a');
    await change('a', '2');
    const { informer } = await follow();
    informer.accept(first);
    expect(valueOf(informer.get(key('a')))).toBe('2');
  });

  test('does not bring back an object that was deleted', async () => {
    const deleted = await create('a');
    await remove('a');
    const { informer } = await follow();
    informer.accept(deleted);
    expect(informer.all()).toEqual([]);
  });

  test('leaves a new object of the same name to the watch', async () => {
    await create('a');
    const { informer, changes } = await follow();
    await shared.cluster.dropWatches({
      whileAway: async () => {
        await remove('a');
        informer.accept(await create('a', '2'));
      },
    });
    await caughtUp(informer);
    expect(changes).toEqual(['a 1>none', 'a none>2', 'last none>1']);
  });
});

test('a thousand writes at once are all taken, since only a few are open at a time', async () => {
  await create('a');
  const { connection } = client;
  const send = connection.send.bind(connection);
  let [open, mostOpen] = [0, 0];
  jest.spyOn(connection, 'send').mockImplementation((...args) => {
    mostOpen = Math.max(mostOpen, ++open);
    return send(...args).finally(() => open--);
  });
  await Promise.all(Array.from({ length: 1000 }, () => client.patch(CONFIG_MAPS, key('a'), {})));
  expect(mostOpen).toBe(16);
});
