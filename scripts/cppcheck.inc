/* SPDX-License-Identifier: GPL-2.0 */
/* Stand-ins for the macros that cppcheck cannot parse without the kernel's headers. */
#define KERNEL_VERSION(a, b, c)	(((a) << 16) + ((b) << 8) + (c))
#define LINUX_VERSION_CODE	KERNEL_VERSION(6, 12, 0)
#define IS_ENABLED(option)	1
#define __stringify(x)		#x
#define FLOWSIG_BASE_LIST_H	/* these stand in for the programs' copy too */
#define for_each_possible_cpu(cpu)	for (cpu = 0; cpu < nr_cpu_ids; cpu++)
#define list_for_each_entry(pos, head, member) \
	for (pos = first_entry(head); is_entry(pos); pos = next_entry(pos))
#define list_for_each_entry_safe(pos, next, head, member) \
	for (pos = first_entry(head), next = next_entry(pos); is_entry(pos); pos = next)
#define list_for_each_entry_reverse		list_for_each_entry
#define list_for_each_entry_safe_reverse	list_for_each_entry_safe
#define list_for_each_entry_rcu(pos, head, ...)		list_for_each_entry(pos, head, )
#define hlist_for_each_entry(pos, head, ...)		list_for_each_entry(pos, head, )
#define hlist_for_each_entry_rcu(pos, head, ...)	list_for_each_entry(pos, head, )
#define TAILQ_FOREACH(pos, head, member)		list_for_each_entry(pos, head, )
#define LIST_FOREACH(pos, head, member)			list_for_each_entry(pos, head, )
#define json_array_foreach(array, i, value)	for (i = 0; (value = json_array_get(array, i)); i++)
#define json_object_foreach(object, key, value) \
	for (key = first_key(object); key && (value = value_of(key)); key = next_key(key))
