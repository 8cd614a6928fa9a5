#define LIMITS_QUIET_ARGUMENT "__rank"
#define LIMITS_TEXT_SIZE 256

// The exit statuses of a quiet process. Neither a shell nor sysexits.h gives them a meaning.
#define LIMITS_NO_THREADS 91
#define LIMITS_NO_ADDRESS_SPACE 92

int limits_has_address_limit(void);

// Writes the cause behind one of those statuses into text, and nothing for any other.
void limits_explain(int status, char *text);
