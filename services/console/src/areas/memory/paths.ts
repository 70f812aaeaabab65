/** The addresses of memory's views. `user` is empty for the tenant's own memory. */

import { queryOf } from "~/ui/address";

export const memoryPath = (user: string, tab = "") => `/memory${tab && `/${tab}`}${queryOf({ user })}`;

export const itemPath = (user: string, id: string) => memoryPath(user, `items/${id}`);
