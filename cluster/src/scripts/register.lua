-- Adds or renews a member. Returns whether it is new here.
local role, name, entry, ttl_ms = unpack(ARGV)
redis.call('ZADD', key(role, 'expiry'), now_ms() + ttl_ms, name)
local is_new = redis.call('HSET', key(role), name, entry)
redis.call('EXPIRE', key(role), KEY_TTL_S)
redis.call('EXPIRE', key(role, 'expiry'), KEY_TTL_S)
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', key(role, 'expiry'), '-inf', now_ms())) do
  redis.call('HDEL', key(role), expired)
  redis.call('ZREM', key(role, 'expiry'), expired)
end
return is_new
