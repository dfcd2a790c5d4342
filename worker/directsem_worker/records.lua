#!lua flags=allow-oom
-- Every change to the records, each one atomic. ARGV holds the operation's name, its arguments as JSON,
-- and then any bytes that it stores unread. Times are milliseconds on the Redis server's clock, so the
-- clocks of other machines do not matter. docs/operations.md lists the keys. The flag above lets users
-- delete, and jobs end, even when Redis has reached its memory limit.
--
-- A job is a run of steps. Steps 0 to slices - 1 each compute some chunks, in any order. Step `slices`
-- makes the result, and becomes ready when the others are done.

local call = redis.call
local args = cjson.decode(ARGV[2])
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local turn = clock[1] * 1000000 + clock[2]
local operations = {}

local function key(...) return 'directsem:' .. table.concat({...}, ':') end

local function fields(name, ...)
  local names, record = {...}, {}
  for index, value in ipairs(call('HMGET', name, ...)) do record[names[index]] = value end
  return record
end

local function count(name, field) return tonumber(call('HGET', name, field) or 0) end

-- Storage

local function charge(owner, bytes)
  if tonumber(bytes) == 0 then return end
  call('HINCRBY', key('usage'), owner, bytes)
  call('HINCRBY', key('usage'), 'total', bytes)
end

-- A store that is full already is named first, since a smaller request would not help.
local function lack_of_room(bytes)
  local total = count(key('usage'), 'total')
  if total < args.ceiling and count(key('usage'), args.owner) + bytes > args.quota then return 'storage_quota' end
  if total + bytes > args.ceiling then return 'storage_full' end
end

-- A table is written in pieces with an expiry, and made permanent by the first record that holds it.
local function hold_table()
  local name = key('table', args.table)
  if call('HINCRBY', name, 'holders', 1) == 1 then
    call('PERSIST', name)
    call('HSET', name, 'bytes', args.table_bytes)
    charge(args.owner, args.table_bytes)
  end
end

local function tail(id, position) return key('tail', id, position) end

local function resize_table(id, owner, bytes)
  call('HINCRBY', key('table', id), 'bytes', bytes)
  charge(owner, bytes)
end

local function index(id, position) return key('index', id, position) end

local function drop_indexes(id, owner)
  local name = key('table', id)
  for position in string.gmatch(call('HGET', name, 'indexed') or '', '%d+') do call('UNLINK', index(id, position)) end
  local bytes = count(name, 'index_bytes')
  if call('HDEL', name, 'indexed', 'index_bytes') > 0 then resize_table(id, owner, 0 - bytes) end
end

-- Once its dataset has let go of a table, the rows that came after its jobs' versions are dropped.
local function trim_table(id, owner)
  local name = key('table', id)
  local appended = count(name, 'appended')
  local unused = math.min(appended, count(name, 'rows') - count(name, 'job_rows'))
  if unused <= 0 then return end
  for position = 0, count(name, 'width') - 1 do call('LTRIM', tail(id, position), 0, -unused - 1) end
  call('HINCRBY', name, 'rows', -unused)
  resize_table(id, owner, 0 - math.floor(count(name, 'appended_bytes') * unused / appended))
end

local function release_table(id, owner, kind)
  local name = key('table', id)
  if kind == 'dataset' then drop_indexes(id, owner) end
  if call('HINCRBY', name, 'holders', -1) <= 0 then
    charge(owner, -count(name, 'bytes'))
    for position = 0, count(name, 'width') - 1 do call('UNLINK', tail(id, position)) end
    call('UNLINK', name)
  elseif kind == 'dataset' then trim_table(id, owner) end
end

local function table_is_gone()
  if not args.table then return nil end
  local rows = call('HGET', key('table', args.table), 'rows')
  local is_trimmed = rows and args.rows and tonumber(rows) < args.rows
  return (is_trimmed or call('HEXISTS', key('table', args.table), 'manifest') == 0) and 'table_gone'
end

local function decline(...)
  if args.table_bytes then call('UNLINK', key('table', args.table)) end
  return {...}
end

-- What an idempotency key stood for before: a fingerprint of the request, a space, and what it made.
local function repeated(name)
  local earlier = args.once and call('HGET', name, args.once)
  if not earlier then return nil end
  local fingerprint, made = string.match(earlier, '(%S+) (.*)')
  if fingerprint ~= args.fingerprint then return decline('idempotency_key_reused') end
  return decline('repeated', made)
end

local function remember(name, made)
  if args.once then call('HSET', name, args.once, args.fingerprint .. ' ' .. made) end
end

local function enrol(kind)
  call('HSET', key(kind, args.id), 'format', args.format, 'owner', args.owner, 'created', now,
    'table', args.table or '', 'once', args.once or '')
  call('ZADD', key(kind .. 's', args.owner), 0, args.id)
  remember(key('once', kind, args.owner), args.id)
end

local function forget(kind, id)
  local record = fields(key(kind, id), 'owner', 'table', 'once')
  if record.table ~= '' then release_table(record.table, record.owner, kind) end
  call('HDEL', key('once', kind, record.owner), record.once)
  call('ZREM', key(kind .. 's', record.owner), id)
  call('ZREM', key('aging', kind), id)
  call('UNLINK', key(kind, id))
end

local function is_owned(kind) return call('HGET', key(kind, args.id), 'owner') == args.owner end

function operations.room() return {lack_of_room(args.bytes) or 'ok'} end

function operations.repeated() return repeated(key(unpack(args.scope))) or {'ok'} end

-- Datasets

local function set_version(version)
  call('HSET', key('dataset', args.id), 'format', args.format, 'table', args.table, 'rows', args.total,
    'version', version, 'updated', now, 'description', ARGV[3])
  call('ZADD', key('aging', 'dataset'), now, args.id)
end

function operations.create_dataset()
  local earlier = repeated(key('once', 'dataset', args.owner))
  if earlier then return earlier end
  local refusal = table_is_gone() or lack_of_room(args.table_bytes)
  if refusal then return decline(refusal) end
  enrol('dataset')
  hold_table()
  set_version(1)
  return {'ok', args.id}
end

-- Whether the dataset is no longer as the caller read it. Erasing a column makes no new version.
local function has_changed()
  local name = key('dataset', args.id)
  return count(name, 'version') ~= args.version or count(name, 'erasures') ~= args.erasures
end

local function charge_index(bytes)
  call('HINCRBY', key('table', args.table), 'index_bytes', bytes)
  resize_table(args.table, args.owner, bytes)
end

-- An index is written as a draft with an expiry. It is of no use if the dataset has changed meanwhile.
function operations.adopt_index()
  local name, draft, made = key('table', args.table), key('index', args.draft), index(args.table, args.position)
  if call('HGET', key('dataset', args.id), 'table') ~= args.table or has_changed() or call('EXISTS', made) == 1 then
    call('UNLINK', draft)
    return {'lost'}
  end
  call('RENAME', draft, made)
  call('PERSIST', made)
  call('HSET', name, 'indexed', (call('HGET', name, 'indexed') or '') .. ' ' .. args.position)
  charge_index(args.bytes)
  return {'ok'}
end

local function extend_table()
  local name, given = key('table', args.table), args.extension
  for position, cells in pairs(given.lists) do
    for start = 1, #cells, 1000 do
      call('RPUSH', tail(args.table, position), unpack(cells, start, math.min(start + 999, #cells)))
    end
    if call('EXISTS', index(args.table, position)) == 1 then
      local bytes = 0
      for _, cell in ipairs(cells) do
        bytes = bytes + call('SADD', index(args.table, position), cell) * (#cell + args.member_bytes)
      end
      charge_index(bytes)
    end
  end
  for field, value in pairs(given.fields) do call('HSET', name, field, value) end
  call('HSET', name, 'rows', args.total, 'width', given.width)
  call('HINCRBY', name, 'appended', args.added)
  call('HINCRBY', name, 'appended_bytes', given.bytes)
  resize_table(args.table, args.owner, given.bytes)
end

-- The new version is either a new table, or an `extension` of the old one.
function operations.append_dataset()
  if not is_owned('dataset') then return decline('not_found') end
  local earlier = repeated(key('appends', args.id))
  if earlier then return earlier end
  local old = fields(key('dataset', args.id), 'table')
  if has_changed() then return decline('table_gone') end
  local refusal = table_is_gone() or lack_of_room(args.table_bytes or args.extension.bytes)
  if refusal then return decline(refusal) end
  if args.extension then extend_table() else
    hold_table()
    release_table(old.table, args.owner, 'dataset')
  end
  set_version(args.version + 1)
  remember(key('appends', args.id), args.version + 1)
  if args.is_reading then call('HSET', key('dataset', args.id), 'read_version', args.version + 1) end
  return {'ok'}
end

-- `args.tables` are the versions that hold the column. ARGV[3] and ARGV[4] are the description and
-- the recoding without it.
function operations.erase_column()
  if not is_owned('dataset') then return {'not_found'} end
  if has_changed() then return {'table_gone'} end
  for _, version in ipairs(args.tables) do
    local name, freed = key('table', version.id), 0
    if call('EXISTS', name) == 1 then
      for _, field in ipairs(version.fields) do
        local bytes = call('HSTRLEN', name, field)
        if call('HDEL', name, field) == 1 then freed = freed + #field + bytes end
      end
      call('HSET', name, 'manifest', version.manifest)
      call('UNLINK', tail(version.id, version.position))
      drop_indexes(version.id, args.owner)
      resize_table(version.id, args.owner, 0 - freed)
    end
  end
  call('HSET', key('dataset', args.id), 'description', ARGV[3], 'recoding', ARGV[4],
    'erasures', args.erasures + 1, 'updated', now)
  call('ZADD', key('aging', 'dataset'), now, args.id)
  return {'ok'}
end

-- ARGV[3] replaces the recoding ARGV[4].
function operations.recode()
  if not is_owned('dataset') then return {'not_found'} end
  if has_changed() or (call('HGET', key('dataset', args.id), 'recoding') or '') ~= ARGV[4] then return {'table_gone'} end
  call('HSET', key('dataset', args.id), 'recoding', ARGV[3])
  return {'ok'}
end

local function delete_dataset(id)
  forget('dataset', id)
  call('UNLINK', key('appends', id), key('tokens', id))
end

function operations.add_token()
  if not is_owned('dataset') then return {'not_found'} end
  if call('HLEN', key('tokens', args.id)) >= args.most then return {'too_many_tokens'} end
  call('HSET', key('tokens', args.id), args.digest, ARGV[3])
  return {'ok'}
end

function operations.revoke_token()
  call('HDEL', key('tokens', args.id), args.digest)
  return {'ok'}
end

function operations.delete_dataset()
  if not is_owned('dataset') then return {'not_found'} end
  delete_dataset(args.id)
  return {'ok'}
end

-- The queue: owners take turns, and so do each owner's jobs.

local function job_fields(id)
  local job = fields(key('job', id), 'owner', 'queue', 'status', 'table', 'slices', 'next', 'bytes',
    'draw_bytes', 'webhook', 'dropped')
  job.id, job.key = id, key('job', id)
  return job
end

local function is_open(job) return job.status == 'queued' or job.status == 'running' end

local function offer(job)
  call('ZADD', key('ready', job.queue, job.owner), 'NX', turn, job.id)
  call('ZADD', key('turns', job.queue), 'NX', turn, job.owner)
end

local function offer_step(job, step)
  call('RPUSH', key('steps', job.id), step)
  offer(job)
end

local function withdraw(job)
  call('ZREM', key('ready', job.queue, job.owner), job.id)
  if call('EXISTS', key('ready', job.queue, job.owner)) == 0 then
    call('ZREM', key('turns', job.queue), job.owner)
  end
end

local function announce(job) call('PUBLISH', key('changes'), job.id) end

-- Draws are dropped unless a job that succeeded is to keep them.
local function close(job, status, field, value)
  withdraw(job)
  call('DEL', key('steps', job.id), key('claims', job.id))
  call('HSET', job.key, 'status', status, 'finished', now, field, value)
  local change = #value
  if status == 'succeeded' then
    call('HSET', job.key, 'trace', ARGV[4], 'format', args.format)
    change = change + #ARGV[4]
  end
  if status ~= 'succeeded' or not args.keep then
    call('HSET', job.key, 'dropped', 1)
    call('UNLINK', key('chunks', job.id))
    change = change - job.draw_bytes
  end
  call('HINCRBY', job.key, 'bytes', change)
  charge(job.owner, change)
  call('HINCRBY', key('open'), job.owner, -1)
  call('HINCRBY', key('counts'), status, 1)
  call('ZADD', key('aging', 'job'), now, job.id)
  if job.webhook ~= '' then call('ZADD', key('webhooks'), now, job.id) end
  announce(job)
end

function operations.submit()
  local earlier = repeated(key('once', 'job', args.owner))
  if earlier then return earlier end
  local bytes = args.draw_bytes + #ARGV[3] + #ARGV[4] + #ARGV[5]
  local refusal = table_is_gone() or lack_of_room(bytes + (args.table_bytes or 0))
    or count(key('open'), args.owner) >= args.max_queued and 'queue_quota'
  if refusal then return decline(refusal) end
  enrol('job')
  if args.table then hold_table() end
  if args.rows and args.rows > count(key('table', args.table), 'job_rows') then
    call('HSET', key('table', args.table), 'job_rows', args.rows)
  end
  local job = {id = args.id, owner = args.owner, queue = args.queue}
  call('HSET', key('job', job.id), 'status', 'queued', 'queue', args.queue, 'slices', args.slices,
    'next', 0, 'done', 0, 'bytes', bytes, 'draw_bytes', args.draw_bytes, 'webhook', args.webhook and 'pending' or '',
    'about', ARGV[3], 'work', ARGV[4], 'request', ARGV[5], 'name', args.name or '')
  charge(args.owner, bytes)
  call('HINCRBY', key('open'), args.owner, 1)
  call('HINCRBY', key('counts'), 'accepted', 1)
  if args.slices == 0 then offer_step(job, 0) else offer(job) end
  return {'ok', job.id}
end

function operations.rename_job()
  if not is_owned('job') then return {'not_found'} end
  call('HSET', key('job', args.id), 'name', ARGV[3])
  return {'ok'}
end

function operations.cancel()
  if not is_owned('job') then return {'not_found'} end
  local job = job_fields(args.id)
  if is_open(job) then close(job, 'cancelled', 'error', '')
  elseif job.status ~= 'cancelled' then return {'job_ended'} end
  return {'ok'}
end

local function delete_job(id)
  local job = job_fields(id)
  if is_open(job) then close(job, 'cancelled', 'error', '') end
  charge(job.owner, -count(job.key, 'bytes'))
  call('ZREM', key('webhooks'), id)
  call('UNLINK', key('chunks', id))
  forget('job', id)
end

function operations.delete_job()
  if not is_owned('job') then return {'not_found'} end
  delete_job(args.id)
  return {'ok'}
end

-- Leases

local function first(name) return call('ZRANGE', name, 0, 0)[1] end

local function extend_lease(id, step) call('ZADD', key('leases'), now + args.lease, id .. ':' .. step) end

local function holds_lease() return call('HGET', key('claims', args.id), args.step) == args.token end

-- A job's last step can seldom be cut into turns. So that one process of each machine stays free for the others,
-- an owner who has `args.most` of those under way there is passed over.
local function next_owner()
  local held = {}
  for _, lease in ipairs(call('ZRANGE', key('leases'), 0, -1)) do
    local id, step = string.match(lease, '(.*):(.*)')
    local job = fields(key('job', id), 'owner', 'queue', 'slices')
    local host = string.match(call('HGET', key('claims', id), step) or '', '(.*):.*:')
    if job.queue == args.queue and job.slices == step and host == args.host then
      held[job.owner] = (held[job.owner] or 0) + 1
    end
  end
  for _, owner in ipairs(call('ZRANGE', key('turns', args.queue), 0, -1)) do
    if (held[owner] or 0) < args.most then return owner end
  end
end

-- With `id`, the worker is in the middle of that job's turn and asks only for more of it.
function operations.claim()
  local id = args.id
  if not id then
    local owner = next_owner()
    if not owner then return {'idle'} end
    id = first(key('ready', args.queue, owner))
    call('ZADD', key('turns', args.queue), turn, owner)
    call('ZADD', key('ready', args.queue, owner), turn, id)
  end
  local job = job_fields(id)
  if not is_open(job) or not call('ZSCORE', key('ready', job.queue, job.owner), id) then return {'idle'} end
  local step = call('LPOP', key('steps', id)) or call('HINCRBY', job.key, 'next', 1) - 1
  if call('EXISTS', key('steps', id)) == 0 and count(job.key, 'next') >= tonumber(job.slices) then
    withdraw(job)
  end
  call('HSET', key('claims', id), step, args.token)
  extend_lease(id, step)
  if job.status == 'queued' then
    call('HSET', job.key, 'status', 'running', 'started', now)
  end
  return {'ok', id, step, job.table, unpack(args.known == id and {} or call('HMGET', job.key, 'format', 'work', 'request'))}
end

-- Pieces of chunks may come just before a renewal or a commit, in the same transaction.
local function lost()
  local job = job_fields(args.id)
  if job.dropped or not job.status then call('UNLINK', key('chunks', job.id)) end
  return {'lost'}
end

function operations.renew()
  if not holds_lease() then return lost() end
  extend_lease(args.id, args.step)
  return {'ok'}
end

local function end_lease()
  call('HDEL', key('claims', args.id), args.step)
  call('ZREM', key('leases'), args.id .. ':' .. args.step)
end

function operations.move_to_long_queue()
  if not holds_lease() then return lost() end
  end_lease()
  call('HSET', key('job', args.id), 'queue', 'long')
  offer_step(job_fields(args.id), args.step)
  return {'ok'}
end

-- ARGV[3] is a result or an error, and ARGV[4] the trace of a result's draws.
function operations.commit()
  if not holds_lease() then return lost() end
  local job = job_fields(args.id)
  end_lease()
  if args.outcome == 'failed' then close(job, 'failed', 'error', ARGV[3])
  elseif args.outcome == 'succeeded' then close(job, 'succeeded', 'result', ARGV[3])
  elseif args.outcome == 'paused' then offer_step(job, args.step)
  else
    -- The time that the job has taken leaves out any long stop, so that an outage does not distort the time left.
    local gap = now - math.max(count(job.key, 'started'), count(job.key, 'progressed'))
    call('HINCRBY', job.key, 'busy', math.min(gap, args.took + 2000))
    call('HSET', job.key, 'progressed', now)
    call('HINCRBY', job.key, 'done', args.done)
    if call('HINCRBY', job.key, 'slices_done', 1) == tonumber(job.slices) then offer_step(job, job.slices) end
    announce(job)
  end
  return {'ok'}
end

-- Tries are counted for each step, so that one crash of many workers is one try.
function operations.reconcile()
  local lapsed = {}
  for _, lease in ipairs(call('ZRANGEBYSCORE', key('leases'), '-inf', now)) do
    local id, step = string.match(lease, '(.*):(.*)')
    call('ZREM', key('leases'), lease)
    if call('HDEL', key('claims', id), step) == 1 then
      local job = job_fields(id)
      local tries = call('HINCRBY', key('claims', id), 'tries:' .. step, 1)
      call('HINCRBY', key('counts'), 'lapsed', 1)
      if tries >= args.max_tries then close(job, 'failed', 'error', ARGV[3]) else offer_step(job, step) end
      table.insert(lapsed, {id, tries})
    end
  end
  return {'ok', lapsed}
end

function operations.expire()
  for kind, delete in pairs({job = delete_job, dataset = delete_dataset}) do
    for _, id in ipairs(call('ZRANGEBYSCORE', key('aging', kind), '-inf', now - args.age, 'LIMIT', 0, 200)) do
      delete(id)
    end
  end
  return {'ok'}
end

-- Webhooks. Taking one postpones it, so a delivery that dies with its process is made again.

function operations.take_webhooks()
  local due = call('ZRANGEBYSCORE', key('webhooks'), '-inf', now, 'LIMIT', 0, args.most)
  for _, id in ipairs(due) do call('ZADD', key('webhooks'), now + args.lease, id) end
  return {'ok', due}
end

function operations.record_webhook()
  if not call('ZSCORE', key('webhooks'), args.id) then return {'lost'} end
  local name = key('job', args.id)
  local delay = args.problem and args.delays[call('HINCRBY', name, 'webhook_failures', 1)]
  if delay then call('ZADD', key('webhooks'), now + delay, args.id) else call('ZREM', key('webhooks'), args.id) end
  call('HSET', name, 'webhook', delay and 'pending' or args.problem and 'failed' or 'delivered',
    'webhook_problem', args.problem or '')
  return {'ok'}
end

-- Keys. The first name ever added takes over the owner that was used while there were no keys.

function operations.add_key()
  local is_first = call('EXISTS', key('owners')) == 0
  call('HSETNX', key('owners'), args.name, is_first and args.first_owner or args.owner)
  call('HSET', key('keys'), args.digest, cjson.encode({
    format = args.format, name = args.name, owner = call('HGET', key('owners'), args.name), created = now}))
  return {'ok'}
end

return operations[ARGV[1]]()
