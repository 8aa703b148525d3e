// SPDX-License-Identifier: MIT
// Writing oops, warn, lockdep, hang, call or work to /sys/module/fault/parameters/kind does that. Tests assert on line numbers.
#include <linux/module.h>
#include <linux/sched.h>

struct fault_device {
	int flags;
	int level;
};

static struct fault_device *volatile fault_unplugged;

static __always_inline int fault_level_of(struct fault_device *device)
{
	return READ_ONCE(device->level);
}

static noinline int fault_poll(void)
{
	return 3 * fault_level_of(fault_unplugged);
}

static noinline int fault_check(void)
{
	return WARN_ON(!fault_unplugged) ? -ENODEV : 0;
}

static DEFINE_MUTEX(fault_bus);
static DEFINE_MUTEX(fault_queue);

static noinline int fault_lock_both(struct mutex *first, struct mutex *second)
{
	mutex_lock(first);
	mutex_lock(second);
	mutex_unlock(second);
	mutex_unlock(first);
	return mutex_is_locked(first);
}

static noinline int fault_await_reply(void)
{
	return 1 + schedule_timeout_uninterruptible(5 * HZ);
}

static void fault_await_bus(struct work_struct *work)
{
	preempt_disable();
	while (!fault_unplugged)
		cpu_relax();
}
static DECLARE_WORK(fault_work, fault_await_bus);

static int fault_set(const char *text, const struct kernel_param *param)
{
	int result = 0;

	if (sysfs_streq(text, "oops"))
		result = fault_poll();
	if (sysfs_streq(text, "warn"))
		result = fault_check();
	if (sysfs_streq(text, "lockdep"))
		result = fault_lock_both(&fault_bus, &fault_queue) + fault_lock_both(&fault_queue, &fault_bus);
	if (sysfs_streq(text, "hang"))
		result = fault_await_reply();
	if (sysfs_streq(text, "call")) {
		static int (*volatile unset_handler)(void);

		result = unset_handler();
	}
	if (sysfs_streq(text, "work"))
		schedule_work_on(0, &fault_work);
	pr_info("fault: %d\n", result);
	return 0;
}

static const struct kernel_param_ops fault_ops = { .set = fault_set };
module_param_cb(kind, &fault_ops, NULL, 0200);

MODULE_DESCRIPTION("Follows a null pointer inside a module");
MODULE_LICENSE("Dual MIT/GPL");
