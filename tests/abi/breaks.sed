# Changes that would break released programs. test_can_fail.py expects each to be caught.

# A field in the middle of a struct.
s/^  tops_thread_pool pool;/  int64_t budget;\n&/

# A wider result, a function that is gone, and a constant with a new value.
s/int32_t tops_stream_threads(/int64_t tops_stream_threads(/
s/tops_stream_native(/renamed_stream_native(/
s/TOPS_ERROR_IO = 10/TOPS_ERROR_IO = 20/

# In the registry: another default, and an attribute with a new name.
s/or the least\.", true)/or the least.", false)/
s/"descending"/"reverse"/g
