// SPDX-License-Identifier: MIT
// Writing KIND to /sys/module/faults/parameters/kind makes the kernel report a fault in plant_KIND.
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/list.h>
#include <linux/module.h>
#include <linux/refcount.h>
#include <linux/timer.h>

static volatile int zero;
static int *volatile nothing;

static noinline int plant_bug(void)
{
	BUG_ON(!zero);
	return zero;
}

static noinline int plant_division(void)
{
	return 100 / zero;
}

static noinline int plant_wild_read(void)
{
	return 1 + nothing[64];
}

static noinline int plant_overflow(int depth)
{
	volatile char room[200];

	room[0] = depth;
	return zero ? 0 : plant_overflow(depth + 1) + room[0];
}

static noinline int plant_lockup(void)
{
	unsigned long end = jiffies + 30 * HZ;

	preempt_disable();
	while (time_before(jiffies, end))
		cpu_relax();
	preempt_enable();
	return zero;
}

static noinline void plant_interrupt(struct timer_list *timer)
{
	*nothing = 1;
}

static DEFINE_TIMER(faults_timer, plant_interrupt);

static noinline int plant_atomic(void)
{
	local_bh_disable();
	msleep(1);
	return zero;
}

static noinline int plant_hang(void)
{
	DECLARE_COMPLETION_ONSTACK(never);

	return wait_for_completion_timeout(&never, 8 * HZ) + zero;
}

static noinline int plant_refcount(void)
{
	static refcount_t users = REFCOUNT_INIT(0);

	refcount_inc(&users);
	return zero;
}

static noinline int plant_list(void)
{
	static LIST_HEAD(head);
	static struct list_head item;

	list_add(&item, &head);
	list_add(&item, &head);
	return zero;
}

static noinline int plant_copy(void)
{
	static char source[64];

	memcpy(nothing, source, sizeof(source) + zero);
	return zero;
}

static noinline int plant_read_after_call(void)
{
	msleep(1);
	return 1 + nothing[64];
}

static int faults_set(const char *text, const struct kernel_param *param)
{
	int result = 0;

	if (sysfs_streq(text, "bug"))
		result = plant_bug();
	if (sysfs_streq(text, "division"))
		result = plant_division();
	if (sysfs_streq(text, "wild_read"))
		result = plant_wild_read();
	if (sysfs_streq(text, "overflow"))
		result = plant_overflow(0);
	if (sysfs_streq(text, "lockup"))
		result = plant_lockup();
	if (sysfs_streq(text, "interrupt"))
		result = mod_timer(&faults_timer, jiffies + HZ / 2);
	if (sysfs_streq(text, "atomic"))
		result = plant_atomic();
	if (sysfs_streq(text, "hang"))
		result = plant_hang();
	if (sysfs_streq(text, "refcount"))
		result = plant_refcount();
	if (sysfs_streq(text, "list"))
		result = plant_list();
	if (sysfs_streq(text, "copy"))
		result = plant_copy();
	if (sysfs_streq(text, "read_after_call"))
		result = plant_read_after_call();
	pr_info("faults: %d\n", result);
	return 0;
}

static const struct kernel_param_ops faults_ops = { .set = faults_set };
module_param_cb(kind, &faults_ops, NULL, 0200);

MODULE_DESCRIPTION("Makes the kernel print each kind of report");
MODULE_LICENSE("Dual MIT/GPL");
