-- Keeps a request alive, storing its body if one is given. Returns whether it is there, and the reply.
local id, ttl_ms, body = unpack(ARGV)
local reply = redis.call('GET', key('reply', id))
if reply then
  return { 1, reply }
end
if body then
  redis.call('SET', key('request', id), body)
end
redis.call('ZADD', key('requests'), 'NX', now_ms(), id)
redis.call('EXPIRE', key('requests'), KEY_TTL_S)
return { redis.call('PEXPIRE', key('request', id), ttl_ms), false }
