"""The half of the shared frontier that runs inside Redis, where a script is all or nothing.

docs/fleet.md lists the keys. An entry is known by its ticket, LEVEL RANK NUMBER in 8, 16 and 12
hexadecimal digits, so that tickets sort in the order in which they are due. Times are
milliseconds on Redis's clock, the only one that all workers share.
"""

PREFIX = "rawspider:"
VERSION = 1

_COMMON = f"""
local function key(name) return '{PREFIX}' .. name end
local function call(command, name, ...) return redis.call(command, key(name), ...) end
local function total(name) return tonumber(call('HGET', 'totals', name)) or 0 end
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function renew(worker, lease)
  -- If nobody has been heard for long, it was Redis that was away, and nobody is to blame.
  local silent = now - (tonumber(call('HGET', 'meta', 'heard')) or now) > lease / 2
  if silent and call('ZSCORE', 'workers', worker) then
    for _, other in ipairs(call('ZRANGE', 'workers', 0, -1)) do
      call('ZADD', 'workers', 'GT', now + lease, other)
    end
  end
  call('HSET', 'meta', 'heard', now)
  call('ZADD', 'workers', now + lease, worker)
end
"""

# Arguments: a worker, and the length of its lease.
BEAT = f"""{_COMMON}
if call('ZSCORE', 'workers', ARGV[1]) then renew(ARGV[1], tonumber(ARGV[2])) end
"""

COUNT_WORKERS = f"""{_COMMON}
return call('ZCOUNT', 'workers', now, '+inf')
"""

_QUEUES = """
local function level_of(ticket) return tonumber(string.sub(ticket, 1, 8), 16) end

local function count_level(ticket, change)
  if call('HINCRBY', 'levels', level_of(ticket), change) == 0 then
    call('HDEL', 'levels', level_of(ticket))
  end
end

-- Hosts that nobody leases wait in `free`: by their lowest level, and then by how long.
local function offer(host)
  if call('HEXISTS', 'owners', host) == 1 then return end
  local first = call('ZRANGE', 'queue:' .. host, 0, 0)[1]
  if not first then return call('ZREM', 'free', host) end
  if math.floor(tonumber(call('ZSCORE', 'free', host)) or -1) ~= level_of(first) then
    call('ZADD', 'free', level_of(first) + now / 1e13, host)
  end
end

local function enqueue(host, ticket, entry)
  call('HSET', 'entries', ticket, entry)
  call('ZADD', 'queue:' .. host, 0, ticket)
  count_level(ticket, 1)
  offer(host)
end

local function take_back(host, ticket)
  if call('SREM', 'out:' .. host, ticket) == 1 then
    call('HINCRBY', 'totals', 'out', -1)
    call('ZADD', 'queue:' .. host, 0, ticket)
  end
end

local function remove(host, ticket)
  if call('HDEL', 'entries', ticket) == 0 then return false end
  take_back(host, ticket)
  call('HDEL', 'senders', ticket)
  call('ZREM', 'queue:' .. host, ticket)
  count_level(ticket, -1)
  offer(host)
  return true
end

local function add(identity, host, place, entry, repeats)
  local old = call('HGET', 'seen', identity)
  if old and not repeats then
    local higher = call('ZSCORE', 'queue:' .. host, old) and level_of(old) > level_of(place)
    if not (higher and remove(host, old)) then return end
  end
  local ticket = place .. string.format('%012x', call('HINCRBY', 'totals', 'entries', 1))
  if not (old and repeats) then call('HSET', 'seen', identity, repeats and '' or ticket) end
  enqueue(host, ticket, entry)
end

local function retry_failures()
  local retried = 0
  for _ = 1, call('LLEN', 'failures') do
    local text = call('LPOP', 'failures')
    local failure = cjson.decode(text)
    if not failure.ticket then
      call('RPUSH', 'failures', text)
    else
      if call('HEXISTS', 'entries', failure.ticket) == 0 then
        enqueue(failure.host, failure.ticket, failure.entry)
        call('HINCRBY', 'totals', 'done', -1)
      end
      for name, count in pairs(failure.tally) do call('HINCRBY', 'totals', name, -count) end
      retried = retried + 1
    end
  end
  return retried
end
"""

_LEASES = """
local function rest(host, wait)
  if wait > math.max(0, call('PTTL', 'rest:' .. host)) then
    call('SET', 'rest:' .. host, '', 'PX', wait)
  end
end

local function release(worker, host)
  for _, ticket in ipairs(call('SMEMBERS', 'out:' .. host)) do take_back(host, ticket) end
  call('ZREM', 'leases:' .. worker, host)
  call('HDEL', 'owners', host)
  call('HDEL', 'gaps', host)
  offer(host)
end

local function dismiss(worker)
  for _, host in ipairs(call('ZRANGE', 'leases:' .. worker, 0, -1)) do
    rest(host, tonumber(call('HGET', 'gaps', host)) or 0)  -- It may have made a request just now.
    release(worker, host)
  end
  call('ZREM', 'workers', worker)
end

-- Fill the worker's window on each of its hosts, and lease it more, up to its fair share.
local function deal(batch, level, reply)
  local worker, below = batch.worker, '(' .. string.format('%08x', level + 1)
  local budget = (batch.max_pages or math.huge) - total('done') - total('out')

  local function fill(host)
    local room = (batch.windows[host] or batch.window) - call('SCARD', 'out:' .. host)
    room = math.min(room, budget)
    if room <= 0 then return end
    for _, ticket in ipairs(call('ZRANGEBYLEX', 'queue:' .. host, '-', below, 'LIMIT', 0, room)) do
      call('ZREM', 'queue:' .. host, ticket)
      call('SADD', 'out:' .. host, ticket)
      call('HINCRBY', 'totals', 'out', 1)
      table.insert(reply.entries, {host, ticket, call('HGET', 'entries', ticket)})
      budget = budget - 1
    end
  end

  local free = call('ZCOUNT', 'free', '-inf', '(' .. (level + 1))
  local share = math.ceil((free + call('HLEN', 'owners')) / call('ZCARD', 'workers'))
  local places = math.min(share, batch.capacity)
  local leases = call('ZRANGE', 'leases:' .. worker, 0, -1, 'WITHSCORES')
  for i = 1, #leases, 2 do
    local host, has_had_turn = leases[i], free > 0 and now - leases[i + 1] > batch.turn
    if places > 0 and not has_had_turn then fill(host) end
    if call('EXISTS', 'out:' .. host) == 0 then
      release(worker, host)
    else
      places = places - 1
      reply.leases[host] = 0
    end
  end
  for _ = 1, places do
    local host = call('ZRANGEBYSCORE', 'free', '-inf', '(' .. (level + 1), 'LIMIT', 0, 1)[1]
    if not host or budget <= 0 then break end
    call('ZREM', 'free', host)
    call('HSET', 'owners', host, worker)
    call('ZADD', 'leases:' .. worker, now, host)
    fill(host)
    reply.leases[host] = math.max(0, call('PTTL', 'rest:' .. host))
  end
end
"""

# One argument: a worker's batch, as JSON. The reply is JSON too.
COMMIT = f"""{_COMMON}{_QUEUES}{_LEASES}
local batch = cjson.decode(ARGV[1])
local worker = batch.worker
local reply = {{entries = {{}}, leases = {{}}, facts = {{}}, forestalled = {{}}, retried = 0}}
if call('HGET', 'meta', 'crawl') ~= batch.crawl then return redis.error_reply('GONE crawl') end
local last = tonumber(call('HGET', 'batches', worker)) or 0
if last < batch.number - 1 then return redis.error_reply('STALE crawl') end
call('HSET', 'batches', worker, batch.number)

for _, name in ipairs(call('ZRANGEBYSCORE', 'changes', '(' .. batch.since, '+inf')) do
  reply.facts[name] = call('HGET', 'facts', name)
end
reply.dismissed = not call('ZSCORE', 'workers', worker)
local function owns(host) return call('HGET', 'owners', host) == worker end

if last < batch.number then
  for _, each in ipairs(batch.returned) do
    if owns(each[1]) then take_back(each[1], each[2]) end
  end
  for ticket, entry in pairs(batch.sent) do
    local is_open = call('HEXISTS', 'entries', ticket) == 1
    if is_open and call('HSETNX', 'senders', ticket, worker) == 1 then
      call('HSET', 'entries', ticket, entry)
    end
  end
  for _, identity in ipairs(batch.remembered) do call('HSETNX', 'seen', identity, '') end
  -- Workers that start together all bring the seeds, and even a seed that repeats goes in once.
  local late = batch.facts.begun and call('HEXISTS', 'facts', 'begun') == 1
  for _, each in ipairs(batch.added) do
    add(each[1], each[2], each[3], each[4], each[5] and not late)
  end
  for _, each in ipairs(batch.finished) do
    if remove(each[1], each[2]) and each[3] then call('HINCRBY', 'totals', 'done', 1) end
  end
  for _, failure in ipairs(batch.failures) do call('RPUSH', 'failures', failure) end
  for name, count in pairs(batch.tally) do call('HINCRBY', 'totals', name, count) end
  for name, value in pairs(batch.facts) do
    call('HSET', 'facts', name, value)
    call('ZADD', 'changes', call('HINCRBY', 'totals', 'changes', 1), name)
    reply.facts[name] = nil
  end
  if batch.retry then reply.retried = retry_failures() end
else  -- The reply to this batch was lost, and with it the entries that it brought.
  for _, host in ipairs(call('ZRANGE', 'leases:' .. worker, 0, -1)) do
    for _, ticket in ipairs(call('SMEMBERS', 'out:' .. host)) do
      table.insert(reply.entries, {{host, ticket, call('HGET', 'entries', ticket)}})
    end
  end
end
for ticket in pairs(batch.sent) do
  if call('HGET', 'senders', ticket) ~= worker then table.insert(reply.forestalled, ticket) end
end
for host, pace in pairs(batch.rests) do
  rest(host, pace[1])
  if owns(host) then call('HSET', 'gaps', host, pace[2]) end
end

if batch.capacity == 0 then
  dismiss(worker)
else
  renew(worker, batch.lease)
  for _, dead in ipairs(call('ZRANGEBYSCORE', 'workers', '-inf', now)) do dismiss(dead) end
  local lowest = math.huge
  for _, level in ipairs(call('HKEYS', 'levels')) do lowest = math.min(lowest, level) end
  if lowest < math.huge then deal(batch, lowest, reply) end
  if last == batch.number then
    for host in pairs(reply.leases) do
      reply.leases[host] = math.max(0, call('PTTL', 'rest:' .. host))
    end
  end
end
reply.totals, reply.levels = call('HGETALL', 'totals'), call('HGETALL', 'levels')
return cjson.encode(reply)
"""
