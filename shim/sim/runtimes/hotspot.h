/*
 * The layout of HotSpot's structures. libjvm exports tables that describe them, for debuggers, so
 * no offset is fixed here.
 */
#ifndef SHIM_SIM_RUNTIMES_HOTSPOT_H
#define SHIM_SIM_RUNTIMES_HOTSPOT_H

#include "traces/base/basics.h"

/*
 * X(member, need, names). A name is `Type::field`, or `Type` for its size; releases differ, so any
 * of the names will do. A member has an offset, or the address of a static field.
 */
/* clang-format off */
#define HOTSPOT_FIELDS(X) \
    X(version, ALWAYS, "Abstract_VM_Version::_vm_major_version") \
    X(thread_list, ALWAYS, "ThreadsSMRSupport::_java_thread_list") \
    X(thread_count, ALWAYS, "ThreadsList::_length") \
    X(threads, ALWAYS, "ThreadsList::_threads") \
    X(os_thread, ALWAYS, "JavaThread::_osthread Thread::_osthread") \
    X(thread_id, ALWAYS, "OSThread::_thread_id") \
    X(thread_state, ALWAYS, "JavaThread::_thread_state") \
    X(anchor, ALWAYS, "JavaThread::_anchor") \
    X(last_sp, ALWAYS, "JavaFrameAnchor::_last_Java_sp") \
    X(last_fp, ALWAYS, "JavaFrameAnchor::_last_Java_fp") \
    X(last_pc, ALWAYS, "JavaFrameAnchor::_last_Java_pc") \
    X(call_stub_return, ALWAYS, "StubRoutines::_call_stub_return_address") \
    X(call_anchor, ALWAYS, "JavaCallWrapper::_anchor") \
    X(interpreter, ALWAYS, "AbstractInterpreter::_code") \
    X(interpreter_start, ALWAYS, "StubQueue::_stub_buffer") \
    X(interpreter_bytes, ALWAYS, "StubQueue::_buffer_limit") \
    X(heaps, ALWAYS, "CodeCache::_heaps") \
    X(array_length, ALWAYS, "GrowableArrayBase::_len GenericGrowableArray::_len") \
    X(array_items, ALWAYS, "GrowableArray<int>::_data") \
    X(heap_memory, ALWAYS, "CodeHeap::_memory") \
    X(heap_map, ALWAYS, "CodeHeap::_segmap") \
    X(heap_shift, ALWAYS, "CodeHeap::_log2_segment_size") \
    X(space_low, ALWAYS, "VirtualSpace::_low") \
    X(space_high, ALWAYS, "VirtualSpace::_high") \
    X(block_header_bytes, ALWAYS, "HeapBlock") \
    X(blob_name, ALWAYS, "CodeBlob::_name") \
    X(frame_words, ALWAYS, "CodeBlob::_frame_size") \
    X(blob_method, ALWAYS, "CompiledMethod::_method nmethod::_method") \
    X(original_pc, ALWAYS, "nmethod::_orig_pc_offset") \
    X(pcs_offset, ALWAYS, "nmethod::_scopes_pcs_offset") \
    X(code_begin, INLINE_DATA, "CodeBlob::_code_begin") \
    X(scopes_begin, INLINE_DATA, "CompiledMethod::_scopes_data_begin") \
    X(metadata_offset, INLINE_DATA, "nmethod::_metadata_offset") \
    X(deopt_begin, INLINE_DATA, "CompiledMethod::_deopt_handler_begin") \
    X(code_offset, SEPARATE_DATA, "CodeBlob::_code_offset") \
    X(immutable_data, SEPARATE_DATA, "nmethod::_immutable_data") \
    X(scopes_offset, SEPARATE_DATA, "nmethod::_scopes_data_offset") \
    X(mutable_data, SEPARATE_DATA, "CodeBlob::_mutable_data") \
    X(relocation_bytes, SEPARATE_DATA, "CodeBlob::_relocation_size") \
    X(deopt_offset, SEPARATE_DATA, "nmethod::_deopt_handler_offset") \
    X(pc_bytes, ALWAYS, "PcDesc") \
    X(pc_offset, ALWAYS, "PcDesc::_pc_offset") \
    X(pc_scope, ALWAYS, "PcDesc::_scope_decode_offset") \
    X(const_method, ALWAYS, "Method::_constMethod") \
    X(method_header_bytes, ALWAYS, "ConstMethod") \
    X(method_flags, ALWAYS, "ConstMethod::_flags ConstMethod::_flags._flags") \
    X(code_bytes, ALWAYS, "ConstMethod::_code_size") \
    X(method_name, ALWAYS, "ConstMethod::_name_index") \
    X(constants, ALWAYS, "ConstMethod::_constants") \
    X(pool_header_bytes, ALWAYS, "ConstantPool") \
    X(pool_class, ALWAYS, "ConstantPool::_pool_holder") \
    X(class_name, ALWAYS, "Klass::_name") \
    X(pool_file, OPTIONAL, "ConstantPool::_source_file_name_index") \
    X(class_file, OPTIONAL, "InstanceKlass::_source_file_name_index") \
    X(symbol_length, ALWAYS, "Symbol::_length") \
    X(symbol_body, ALWAYS, "Symbol::_body")
/* clang-format on */

#define HOTSPOT_MISSING UINTPTR_MAX

struct hotspot {
#define X(member, need, names) uintptr_t member;
    HOTSPOT_FIELDS(X)
#undef X
    /* A compiled method has its tables inside it in Java 21, and in other blocks in Java 25. */
    bool has_inline_data, has_separate_data;
    bool known; /* every field that is needed was found */
};

const struct hotspot *hotspot_layout(void); /* NULL: no JVM has started in this process */

#endif
